#include "driver/runtime/compute_thunks.h"

#include <bit>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "compiler/eval/evaluator.h"
#include "driver/executor/host_bytes.h"
#include "driver/runtime/mirror.h"

namespace tilerun::runtime {
namespace {

class EvaluateThunk final : public Thunk {
 public:
  using Thunk::Thunk;

  absl::Status Prepare(PrepareContext&) override {
    TILERUN_RETURN_IF_ERROR(CheckSlicesFitOp());
    if (eval::CanEvaluate(*op())) return absl::OkStatus();
    return ir::OpError(absl::StatusCode::kUnimplemented, *op(), "the evaluator cannot run it");
  }

 private:
  absl::Status Perform(RunContext& run) const override {
    return eval::Evaluate(*op(), run.Addresses(inputs()), run.Addresses(outputs()));
  }
};

class CopyThunk final : public Thunk {
 public:
  using Thunk::Thunk;

  absl::Status Prepare(PrepareContext&) override {
    if (inputs().size() == 1 && outputs().size() == 1 && inputs()[0].size == outputs()[0].size &&
        !inputs()[0].Overlaps(outputs()[0])) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError("it needs one input and one output, of one size and apart");
  }

 private:
  absl::Status Announce(Mirror& mirror) const override {
    return stays_on_host() ? Thunk::Announce(mirror) : absl::OkStatus();
  }

  absl::Status Perform(RunContext& run) const override {
    if (run.mirror() != nullptr && !stays_on_host())
      return run.mirror()->Copy(inputs()[0], outputs()[0]);
    CopyBytes(run.Address(inputs()[0]), run.Address(outputs()[0]), outputs()[0].size);
    return absl::OkStatus();
  }
};

class MemsetThunk final : public Thunk {
 public:
  MemsetThunk(ThunkInfo info, std::string pattern)
      : Thunk(std::move(info)), pattern_(std::move(pattern)) {}

  absl::Status Prepare(PrepareContext&) override {
    constexpr size_t kMaxPattern = 16;
    if (std::has_single_bit(pattern_.size()) && pattern_.size() <= kMaxPattern &&
        outputs().size() == 1 && outputs()[0].size % std::ssize(pattern_) == 0) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(
        absl::StrFormat("a pattern of %d bytes cannot fill its output", pattern_.size()));
  }

 private:
  absl::Status Perform(RunContext& run) const override {
    FillBytes(std::as_bytes(std::span(pattern_)), run.Address(outputs()[0]), outputs()[0].size);
    return absl::OkStatus();
  }

  const std::string pattern_;
};

}  // namespace

std::unique_ptr<Thunk> MakeEvaluateThunk(ThunkInfo info) {
  return std::make_unique<EvaluateThunk>(std::move(info));
}

std::unique_ptr<Thunk> MakeCopyThunk(ThunkInfo info) {
  return std::make_unique<CopyThunk>(std::move(info));
}

std::unique_ptr<Thunk> MakeMemsetThunk(ThunkInfo info, std::string pattern) {
  return std::make_unique<MemsetThunk>(std::move(info), std::move(pattern));
}

}  // namespace tilerun::runtime
