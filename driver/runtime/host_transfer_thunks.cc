#include "driver/runtime/host_transfer_thunks.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "compiler/ir/builtins.h"
#include "driver/executor/host_bytes.h"
#include "driver/runtime/run_model.h"
#include "feeds/rendezvous.h"

namespace tilerun::runtime {
namespace {

using feeds::Rendezvous;

class HostTransferThunk : public Thunk {
 public:
  using Thunk::Thunk;

  absl::Status Prepare(PrepareContext& context) final {
    TILERUN_RETURN_IF_ERROR(CheckSlicesFitOp());
    if (!absl::SimpleAtoi(op()->String(ir::Attr::kBackendConfig), &channel_) || channel_ < 0) {
      return absl::InvalidArgumentError("its backend_config must be the number of a channel");
    }
    if (IsStart()) context.staged.push_back(this);
    return absl::OkStatus();
  }

  // A run may fail between a start and its done.
  void Cleanup(RunContext& run) const final { Rendezvous::Shared().Abandon(KeyIn(run)); }

 protected:
  Rendezvous::Key KeyIn(const RunContext& run) const { return {run.info().id, channel_}; }

  static absl::Status Deliver(const RunContext& run, std::string& bytes) {
    ModelledRun* const modelled = run.bindings().modelled.get();
    if (modelled == nullptr) return absl::OkStatus();
    return modelled->Deliver(std::as_writable_bytes(std::span(bytes)));
  }

  template <typename Values>
  static int64_t TotalBytes(const Values& values) {
    int64_t total = 0;
    for (const auto& value : values) total += value->shape.byte_size();
    return total;
  }

 private:
  virtual bool IsStart() const { return false; }

  int64_t channel_ = 0;
};

template <bool kSendsSizes>
class SendStartThunk final : public HostTransferThunk {
 public:
  using HostTransferThunk::HostTransferThunk;

 private:
  bool IsStart() const override { return true; }

  absl::Status Perform(RunContext& run) const override {
    const Rendezvous::Key key = KeyIn(run);
    const std::vector<int64_t>& functions = run.bindings().host_functions;
    if (key.channel >= std::ssize(functions)) {
      return absl::FailedPreconditionError(
          absl::StrFormat("the launch gave no host function for channel %d", key.channel));
    }
    std::string bytes;
    if constexpr (kSendsSizes) {
      for (const ir::Value* operand : op()->operands) {
        const Dims& sizes = operand->shape.dims;
        bytes.append(reinterpret_cast<const char*>(sizes.data()), sizes.size() * sizeof(int64_t));
      }
    }
    bytes.reserve(bytes.size() + TotalBytes(op()->operands));
    for (size_t i = 0; i < inputs().size(); ++i) {
      bytes.append(reinterpret_cast<const char*>(run.Address(inputs()[i])),
                   op()->operand_shape(i).byte_size());
    }
    run.CountTraffic({.bytes_to_host = std::ssize(bytes)});
    TILERUN_RETURN_IF_ERROR(Deliver(run, bytes));
    Rendezvous::Shared().StartSend({key, functions[key.channel], std::move(bytes)});
    return absl::OkStatus();
  }
};

class SendDoneThunk final : public HostTransferThunk {
 public:
  using HostTransferThunk::HostTransferThunk;

 private:
  absl::Status Perform(RunContext& run) const override {
    return Rendezvous::Shared().FinishSend(KeyIn(run), run.cancelled());
  }
};

class ReceiveStartThunk final : public HostTransferThunk {
 public:
  using HostTransferThunk::HostTransferThunk;

 private:
  bool IsStart() const override { return true; }

  absl::Status Perform(RunContext& run) const override {
    Rendezvous::Shared().StartReceive(KeyIn(run));
    return absl::OkStatus();
  }
};

class ReceiveDoneThunk final : public HostTransferThunk {
 public:
  using HostTransferThunk::HostTransferThunk;

 private:
  absl::Status Perform(RunContext& run) const override {
    TILERUN_ASSIGN_OR_RETURN(std::string bytes,
                             Rendezvous::Shared().FinishReceive(KeyIn(run), run.cancelled()));
    if (const int64_t expected = TotalBytes(op()->results); std::ssize(bytes) != expected) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "the host answered with %d bytes, and the results take %d", bytes.size(), expected));
    }
    TILERUN_RETURN_IF_ERROR(Deliver(run, bytes));
    const auto* next = reinterpret_cast<const std::byte*>(bytes.data());
    for (size_t i = 0; i < outputs().size(); ++i) {
      const int64_t size = op()->result(i)->shape.byte_size();
      CopyBytes(next, run.Address(outputs()[i]), size);
      next += size;
    }
    run.CountTraffic({.bytes_from_host = std::ssize(bytes)});
    return absl::OkStatus();
  }
};

class IdleThunk final : public HostTransferThunk {
 public:
  using HostTransferThunk::HostTransferThunk;

 private:
  absl::Status Perform(RunContext&) const override { return absl::OkStatus(); }
};

struct Half {
  ir::Builtin builtin;
  std::string_view kind;
  std::unique_ptr<Thunk> (*make)(ThunkInfo);
};

template <typename T>
std::unique_ptr<Thunk> Make(ThunkInfo info) {
  return std::make_unique<T>(std::move(info));
}

constexpr Half kHalves[] = {
    {ir::Builtin::kSendStart, "send-start", Make<SendStartThunk<false>>},
    {ir::Builtin::kSendShardsStart, "send-start", Make<SendStartThunk<true>>},
    {ir::Builtin::kInspectSharding, "inspect-sharding", Make<IdleThunk>},
    {ir::Builtin::kSendDone, "send-done", Make<SendDoneThunk>},
    {ir::Builtin::kRecvStart, "receive-start", Make<ReceiveStartThunk>},
    {ir::Builtin::kRecvDone, "receive-done", Make<ReceiveDoneThunk>}};

}  // namespace

std::unique_ptr<Thunk> MakeHostTransferThunk(ThunkInfo info) {
  const Half* half = std::ranges::find(kHalves, ir::BuiltinOf(*info.op), &Half::builtin);
  TILERUN_CHECK(half != std::end(kHalves));
  info.kind = half->kind;
  return half->make(std::move(info));
}

}  // namespace tilerun::runtime
