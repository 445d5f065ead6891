#include "driver/runtime/control_thunks.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/status.h"
#include "driver/runtime/counting_thunk.h"
#include "driver/runtime/mirror.h"

namespace tilerun::runtime {
namespace {

class WaitForStreamsThunk final : public Thunk {
 public:
  WaitForStreamsThunk(ThunkInfo info, std::vector<uint32_t> stream_ids)
      : Thunk(std::move(info)), stream_ids_(std::move(stream_ids)) {}

  absl::Status Prepare(PrepareContext&) override {
    if (stream_id() == 0) return absl::OkStatus();
    return absl::InvalidArgumentError("only stream 0 can wait for others");
  }
  std::span<const uint32_t> awaited_streams() const override { return stream_ids_; }

 private:
  absl::Status Perform(RunContext& run) const override {
    for (const uint32_t id : stream_ids_) TILERUN_RETURN_IF_ERROR(run.Join(id));
    return absl::OkStatus();
  }

  const std::vector<uint32_t> stream_ids_;
};

class WhileThunk final : public CountingThunk {
 public:
  using CountingThunk::CountingThunk;

  absl::Status Prepare(PrepareContext& context) override {
    if (inputs().empty() || inputs()[0].size != 1) {
      return absl::InvalidArgumentError("its first input must be one pred");
    }
    ReserveCounters(context, {{.op_id = op_id()}});
    return absl::OkStatus();
  }

 private:
  absl::Status Announce(Mirror&) const override { return absl::OkStatus(); }

  absl::Status Perform(RunContext& run) const override {
    const Slice& again = inputs()[0];
    for (int64_t& trips = *Counters(run); !run.IsCancelled(); ++trips) {
      TILERUN_RETURN_IF_ERROR(nested()[0]->Execute(run));
      if (run.mirror() != nullptr) {
        TILERUN_RETURN_IF_ERROR(run.mirror()->Use(Mirror::kHost, {&again, 1}, {}));
      }
      if ((*run.Address(again) & std::byte{1}) == std::byte{0}) return absl::OkStatus();
      TILERUN_RETURN_IF_ERROR(nested()[1]->Execute(run));
    }
    return RunCancelled();
  }
};

class ConditionalThunk final : public CountingThunk {
 public:
  using CountingThunk::CountingThunk;

  absl::Status Prepare(PrepareContext& context) override {
    if (inputs().empty() || inputs()[0].size != sizeof(int32_t) || nested().empty()) {
      return absl::InvalidArgumentError("it needs one s32 as its first input, and a branch");
    }
    std::vector<Profile::BranchCount> labels(nested().size());
    for (int branch = 0; branch < std::ssize(labels); ++branch) labels[branch] = {op_id(), branch};
    ReserveCounters(context, std::move(labels));
    return absl::OkStatus();
  }

 private:
  absl::Status Announce(Mirror& mirror) const override {
    return mirror.Use(Mirror::kHost, {inputs().data(), 1}, {});
  }

  absl::Status Perform(RunContext& run) const override {
    uint32_t index = 0;  // Unsigned, so that a negative index is too large.
    std::memcpy(&index, run.Address(inputs()[0]), sizeof(index));
    const size_t branch = std::min<size_t>(index, nested().size() - 1);
    ++Counters(run)[branch];
    return nested()[branch]->Execute(run);
  }
};

}  // namespace

std::unique_ptr<Thunk> MakeWhileThunk(ThunkInfo info) {
  return std::make_unique<WhileThunk>(std::move(info));
}

std::unique_ptr<Thunk> MakeConditionalThunk(ThunkInfo info) {
  return std::make_unique<ConditionalThunk>(std::move(info));
}

std::unique_ptr<Thunk> MakeWaitForStreamsThunk(ThunkInfo info, std::vector<uint32_t> stream_ids) {
  return std::make_unique<WaitForStreamsThunk>(std::move(info), std::move(stream_ids));
}

}  // namespace tilerun::runtime
