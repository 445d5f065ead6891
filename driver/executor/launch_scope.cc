#include "driver/executor/launch_scope.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <utility>

#include "base/status.h"
#include "driver/executor/executor_core.h"

namespace tilerun {
namespace {

// Unlike its id, this is not given to another thread once this one has ended.
int64_t ThisThreadsNumber() {
  static std::atomic<int64_t> count = 0;
  thread_local const int64_t number = ++count;
  return number;
}

void ForgetEnded(std::map<int64_t, Event>& calls) {
  std::erase_if(calls, [](const auto& call) { return call.second.IsReady(); });
}

}  // namespace

bool LaunchScope::MayOvertake(Executor& executor, std::span<TensorControl* const> arguments,
                              bool has_effects) {
  ExecutorCore& core = executor.core();
  const std::scoped_lock lock(core.array_mutex());
  ForgetEnded(core.last_calls_to_host_);
  if (core.last_calls_to_host_.empty()) return false;
  // A thread may count on the order of its own launches, to learn that its callbacks have ended.
  bool is_apart = !core.last_calls_to_host_.contains(ThisThreadsNumber());
  if (has_effects && !is_apart) return false;
  for (const TensorControl* argument : arguments) {
    if (!argument->is_out_of_turn_ && !argument->ready_.IsReady()) return false;
    is_apart |= argument->is_out_of_turn_;
  }
  return is_apart;
}

LaunchScope::LaunchScope(Executor& executor, bool overtakes)
    : executor_(executor.shared_from_this()),
      lock_(executor.core().array_mutex()),
      overtakes_(overtakes) {}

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
  if (!block.IsExclusive() || overtakes_) return false;
  for (const Event& reader : block.readers()) {
    if (!reader.IsReady()) DependOn(Over(reader));  // A copy that fails must not fail the run.
  }
  return true;
}

absl::StatusOr<BlockRef> LaunchScope::Scratch(int64_t size) {
  ExecutorCore& core = executor_->core();
  // A model counts the temporaries of its own plan in place of these.
  const Residency residency =
      core.allocator().model() != nullptr ? Residency::kHost : Residency::kDevice;
  if (overtakes_) return core.allocator().Allocate(size, residency);
  if (BlockRef shared = core.scratch_.lock(); shared && shared->size() >= size) return shared;
  TILERUN_ASSIGN_OR_RETURN(BlockRef block, core.allocator().Allocate(size, residency));
  core.scratch_ = block;
  return block;
}

void LaunchScope::NoteRead(MemoryBlock& block, const Event& done) const {
  if (overtakes_) AppendPending(block.readers(), done);
}

void LaunchScope::NoteCallsHost(const Event& done) {
  ExecutorCore& core = executor_->core();
  auto& calls = overtakes_ ? core.last_overtaking_calls_ : core.last_calls_to_host_;
  ForgetEnded(calls);
  calls[ThisThreadsNumber()] = done;
}

void LaunchScope::FollowOwnCallsToHost() {
  const auto& calls = executor_->core().last_overtaking_calls_;
  if (const auto own = calls.find(ThisThreadsNumber()); own != calls.end())
    DependOn(Over(own->second));
}

TensorRef LaunchScope::NewArray(std::shared_ptr<const Shape> shape, BlockRef block,
                                Event ready) const {
  auto array = std::make_shared<TensorControl>(TensorControl::Key(), executor_, std::move(shape),
                                               BlockOwner(std::move(block)), std::move(ready));
  array->is_out_of_turn_ = overtakes_;
  return array;
}

void LaunchScope::Commit() {
  for (TensorControl* array : claimed_) {
    array->state_ = TensorControl::State::kDonated;
    array->owner_.Disown();
  }
  claimed_.clear();
}

void LaunchScope::DependOn(const Event& event) {
  if (std::ranges::count(dependencies_, event) == 0) dependencies_.push_back(event);
}

}  // namespace tilerun
