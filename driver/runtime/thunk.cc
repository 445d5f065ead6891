#include "driver/runtime/thunk.h"

#include <algorithm>
#include <chrono>

#include "base/status.h"
#include "base/tasks/trace.h"
#include "driver/runtime/mirror.h"

namespace tilerun::runtime {

std::string Thunk::Annotation() const {
  std::string text(kind());
  if (op() == nullptr) return text;
  if (const std::string_view name = ir::Name(op()->opcode); name != kind()) {
    text.append(" ").append(name);
  }
  if (op()->location) text += " at " + op()->location->ToString();
  return text;
}

std::vector<Access> Thunk::accesses() const {
  std::vector<Access> accesses;
  for (const Slice& slice : inputs()) {
    if (slice.size > 0) accesses.push_back({.slice = slice, .writes = false});
  }
  for (const Slice& slice : outputs()) {
    if (slice.size > 0) accesses.push_back({.slice = slice, .writes = true});
  }
  return accesses;
}

absl::Status Thunk::CheckSlicesFitOp() const {
  if (op() == nullptr) return absl::InvalidArgumentError("it names no op");
  const auto fits = [](const Slice& slice, const auto& value) {
    return slice.size >= value->shape.byte_size();
  };
  if (std::ranges::equal(inputs(), op()->operands, fits) &&
      std::ranges::equal(outputs(), op()->results, fits)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("its slices do not fit the op's operands and results");
}

absl::Status Thunk::Announce(Mirror& mirror) const {
  return mirror.Use(Mirror::kHost, inputs(), outputs());
}

absl::Status Thunk::PerformWithExtras(RunContext& run) const {
  const auto perform = [&] {
    if (run.mirror() != nullptr) TILERUN_RETURN_IF_ERROR(Announce(*run.mirror()));
    if (!tasks::IsTracing()) return Perform(run);
    absl::Status status;
    tasks::RunLabelled([this] { return Annotation(); }, [&] { status = Perform(run); });
    return status;
  };
  if (run.profile() == nullptr) return perform();
  const auto start = std::chrono::steady_clock::now();
  absl::Status status = perform();
  Profile::ThunkTime& entry = run.profile()->thunks[info_.index];
  const auto length = std::chrono::steady_clock::now() - start;
  entry.time += length;
  ++entry.calls;
  std::vector<Span>* const spans = run.spans();
  if (spans != nullptr && stream_id() == 0 && !IsStraightLine() &&
      spans->size() < kMaxSpansOfARun) {
    spans->push_back({info_.index, start, length});
  }
  return status;
}

void Walk(Thunk& thunk, absl::FunctionRef<void(Thunk&)> visit) {
  visit(thunk);
  for (const std::unique_ptr<Thunk>& nested : thunk.nested()) Walk(*nested, visit);
}

}  // namespace tilerun::runtime
