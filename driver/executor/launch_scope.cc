#include "driver/executor/launch_scope.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "driver/executor/executor_core.h"

namespace tilerun {

bool LaunchScope::MayOvertake(Executor& executor, std::span<TensorControl* const> arguments) {
  // Else a thread may count on the order of its launches, to learn that its callbacks have ended.
  if (std::ranges::none_of(arguments, &TensorControl::is_out_of_turn_)) return false;
  ExecutorCore& core = executor.core();
  const std::scoped_lock lock(core.array_mutex());
  return core.lanes().CallsHost() && std::ranges::all_of(arguments, [](const TensorControl* array) {
           return array->is_out_of_turn_ || array->ready_.IsReady();
         });
}

LaunchScope::LaunchScope(Executor& executor, Lane& lane)
    : executor_(executor.shared_from_this()), lock_(executor.core().array_mutex()), lane_(lane) {}

LaunchScope::~LaunchScope() {
  for (TensorControl* array : claimed_) array->state_ = TensorControl::State::kLive;
}

absl::Status LaunchScope::Claim(TensorControl& array) {
  TILERUN_RETURN_IF_ERROR(Read(array));
  claimed_.push_back(&array);
  array.state_ = TensorControl::State::kClaimed;
  return absl::OkStatus();
}

absl::Status LaunchScope::Read(TensorControl& array) {
  if (array.state_ != TensorControl::State::kLive) return array.CheckLiveArray();
  if (array.ready_.Succeeded()) {
    array.ready_ = Event();  // The next launch need not look.
  } else {
    DependOn(array.ready_);
  }
  return absl::OkStatus();
}

bool LaunchScope::TryOverwrite(MemoryBlock& block) {
  if (!block.IsExclusive() || lane_.overtakes) return false;
  for (const RunOnLane& reader : block.reading_runs()) {
    if (!IsBeside(reader)) continue;
    if (MayServeCallback()) return false;  // The reader may be waiting for that callback.
    Follow(reader.done);
  }
  for (const Event& reader : block.readers()) Follow(reader);
  return true;
}

absl::StatusOr<BlockRef> LaunchScope::Scratch(int64_t size) {
  ExecutorCore& core = executor_->core();
  // A model counts the temporaries of its own plan in place of these.
  const Residency residency =
      core.allocator().model() != nullptr ? Residency::kHost : Residency::kDevice;
  if (BlockRef shared = lane_.scratch.lock(); shared && shared->size() >= size) return shared;
  TILERUN_ASSIGN_OR_RETURN(BlockRef block, core.allocator().Allocate(size, residency));
  lane_.scratch = block;
  return block;
}

bool LaunchScope::MayServeCallback() const {
  return lane_.overtakes || executor_->core().lanes().CallsHost(&lane_);
}

void LaunchScope::NoteRead(MemoryBlock& block, const Event& done) const {
  auto& runs = block.reading_runs();
  const auto own = std::ranges::find(runs, &lane_, &RunOnLane::lane);
  if (own == runs.end()) {
    runs.push_back({&lane_, done});
  } else {
    own->done = done;
  }
}

void LaunchScope::NoteCollectives(const Event& done) {
  if (lane_.overtakes) return;
  const RunOnLane last = std::exchange(executor_->core().last_with_collectives_, {&lane_, done});
  if (IsBeside(last)) Follow(last.done);
}

TensorRef LaunchScope::NewArray(std::shared_ptr<const Shape> shape, BlockRef block,
                                Event ready) const {
  auto array = std::make_shared<TensorControl>(TensorControl::Key(), executor_, std::move(shape),
                                               BlockOwner(std::move(block)), std::move(ready));
  array->is_out_of_turn_ = lane_.overtakes;
  return array;
}

void LaunchScope::Commit() {
  for (TensorControl* array : claimed_) {
    array->state_ = TensorControl::State::kDonated;
    array->owner_.Disown();
  }
  claimed_.clear();
}

void LaunchScope::Follow(const Event& event) {
  if (event.IsReady() || std::ranges::count(followed_, event) > 0) return;
  followed_.push_back(event);
  dependencies_.push_back(Over(event));
}

void LaunchScope::DependOn(const Event& event) {
  if (std::ranges::count(dependencies_, event) == 0) dependencies_.push_back(event);
}

}  // namespace tilerun
