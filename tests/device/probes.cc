#include "tests/device/probes.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "base/status.h"
#include "compiler/eval/evaluator.h"
#include "driver/executor/host_backed_device.h"
#include "driver/executor/platform_options.h"
#include "examples/new_device/toy_device.h"
#include "targets/external/device_target.h"

namespace tilerun::test {
namespace {

absl::Status FailIf(std::string_view fail_at, std::string_view stage) {
  return fail_at == stage ? absl::DataLossError("it fails to " + std::string(stage))
                          : absl::OkStatus();
}

// Runs nothing until it has to, so a missing Synchronize gives a wrong value.
class LazyStream final : public DeviceStream {
 public:
  explicit LazyStream(bool translates) : translates_(translates) {}
  ~LazyStream() override { EXPECT_TRUE(queue.empty()); }

  std::byte* Reach(const std::byte* address) const {
    return translates_ ? toy::Translate(address) : const_cast<std::byte*>(address);
  }

  absl::Status Synchronize() override {
    for (const auto& work : std::exchange(queue, {})) TILERUN_RETURN_IF_ERROR(work());
    return absl::OkStatus();
  }

  std::vector<std::function<absl::Status()>> queue;

 private:
  bool translates_;
};

class ProbeDevice final : public HostBackedDevice {
 public:
  using HostBackedDevice::HostBackedDevice;

  absl::StatusOr<std::byte*> Allocate(int64_t size) override {
    TILERUN_ASSIGN_OR_RETURN(std::byte* const address, HostBackedDevice::Allocate(size));
    return reach_.Reach(address);
  }
  void Free(std::byte* address, int64_t size) override {
    HostBackedDevice::Free(reach_.Reach(address), size);
  }
  absl::Status CopyFromHost(const std::byte* host, std::byte* device, int64_t size) override {
    return HostBackedDevice::CopyFromHost(host, reach_.Reach(device), size);
  }
  absl::Status CopyToHost(const std::byte* device, std::byte* host, int64_t size) override {
    return HostBackedDevice::CopyToHost(reach_.Reach(device), host, size);
  }
  absl::Status Copy(const std::byte* from, std::byte* to, int64_t size) override {
    return HostBackedDevice::Copy(reach_.Reach(from), reach_.Reach(to), size);
  }
  absl::Status Fill(std::span<const std::byte> pattern, std::byte* to, int64_t size) override {
    return HostBackedDevice::Fill(pattern, reach_.Reach(to), size);
  }
  absl::StatusOr<std::unique_ptr<DeviceStream>> OpenStream() override {
    return std::make_unique<LazyStream>(reach_);
  }

 private:
  const LazyStream reach_{!Describe().host_can_use_addresses};
};

class ProbeTarget final : public DeviceTarget {
 public:
  ProbeTarget(int64_t every, std::string fail_at) : every_(every), fail_at_(std::move(fail_at)) {}

  bool Takes(const ir::Op& op) const override {
    return eval::CanEvaluate(op) &&
           (static_cast<int>(op.opcode) + op.shape().element_count()) % every_ == 0;
  }
  bool Fuses(const ir::Op& producer, std::span<const ir::Op* const> fusion) const override {
    return eval::CanEvaluate(producer) &&
           (static_cast<int>(producer.opcode) + fusion.size()) % every_ == 0;
  }
  absl::StatusOr<std::string> Lower(const ir::Block&) const override {
    TILERUN_RETURN_IF_ERROR(FailIf(fail_at_, "lower"));
    ++probe_counts.lowered;
    return fail_at_;
  }

 private:
  int64_t every_;
  std::string fail_at_;
};

class ProbeKernel final : public DeviceKernel {
 public:
  ProbeKernel(const ir::Block& ops, std::string_view fail_at) : ops_(ops), fail_at_(fail_at) {}

  absl::Status Launch(DeviceStream& any_stream, std::span<const std::byte* const> operands,
                      std::span<std::byte* const> results) const override {
    TILERUN_RETURN_IF_ERROR(FailIf(fail_at_, "launch"));
    ++probe_counts.launched;
    auto& stream = static_cast<LazyStream&>(any_stream);
    std::vector<std::byte*> arrays;
    for (const std::byte* operand : operands) arrays.push_back(stream.Reach(operand));
    for (const std::byte* result : results) arrays.push_back(stream.Reach(result));
    stream.queue.emplace_back([this, arrays] { return Run(arrays); });
    return absl::OkStatus();
  }

 private:
  absl::Status Run(const std::vector<std::byte*>& arrays) const {
    TILERUN_RETURN_IF_ERROR(FailIf(fail_at_, "synchronize"));
    auto next = arrays.begin();
    std::vector<Literal> arguments;
    for (const auto& argument : ops_.arguments) {
      arguments.push_back(
          Literal::FromBytes(argument->shape, std::span(*next++, argument->shape.byte_size())));
    }
    TILERUN_ASSIGN_OR_RETURN(const std::vector<Literal> results, eval::Evaluate(ops_, arguments));
    for (const Literal& result : results) std::ranges::copy(result.bytes(), *next++);
    return absl::OkStatus();
  }

  const ir::Block& ops_;
  std::string fail_at_;
};

class ProbeLoader final : public DeviceLoader {
 public:
  absl::StatusOr<std::unique_ptr<DeviceKernel>> Load(const ir::Block& ops,
                                                     std::string_view code) const override {
    TILERUN_RETURN_IF_ERROR(FailIf(code, "load"));
    return std::make_unique<ProbeKernel>(ops, code);
  }
};

}  // namespace

Platform ProbePlatform(const std::string& name, int64_t every, bool host_can_use_addresses) {
  const auto open = [=](const config::Options&, int ordinal) {
    return std::make_unique<ProbeDevice>(DeviceDescription{
        .platform = name, .ordinal = ordinal, .host_can_use_addresses = host_can_use_addresses});
  };
  if (every == 0) return {name, open};
  const auto make_target =
      [=](const config::Options& options) -> absl::StatusOr<std::shared_ptr<const DeviceTarget>> {
    std::string fail_at;
    TILERUN_RETURN_IF_ERROR(ReadPlatformOptions(options, name, {{"fail_at", &fail_at}}));
    return std::make_shared<ProbeTarget>(every, fail_at);
  };
  return {name, open, {make_target, std::make_shared<ProbeLoader>()}};
}

}  // namespace tilerun::test
