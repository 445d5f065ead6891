#include "driver/executor/lanes.h"

#include <algorithm>

#include "base/tasks/parallel.h"

namespace tilerun {
namespace {

// Each has a thread and may hold an arena, so threads that launch and leave must not add more for
// ever.
int MostLanes() { return std::max(32, ThreadCount()); }

// Unlike its id, this is not given to another thread once this one has ended.
int64_t ThisThreadsNumber() {
  static std::atomic<int64_t> count = 0;
  thread_local const int64_t number = ++count;
  return number;
}

bool IsFree(const Lane& lane) { return lane.leases == 0 && lane.last_run.IsReady(); }

}  // namespace

Lanes::Lanes(std::mutex& executor_lock, bool by_thread, std::optional<uint64_t> delay_seed)
    : mutex_(executor_lock), by_thread_(by_thread), delay_seed_(delay_seed) {}

Lane& Lanes::Add() {
  Lane& lane = lanes_.emplace_back();
  if (delay_seed_) lane.queue.DelayTasks(*delay_seed_ + lanes_.size());
  return lane;
}

// The thread's own lane, or else a free one, or else null.
Lane* Lanes::Find(int64_t thread, bool overtakes) {
  if (!by_thread_ && !overtakes) return &first_;
  Lane* free = nullptr;
  for (Lane& lane : lanes_) {
    if (lane.owner == thread && lane.overtakes == overtakes) return &lane;
    if (free == nullptr && (by_thread_ || &lane != &first_) && IsFree(lane)) free = &lane;
  }
  return free;
}

Lanes::Lease Lanes::Take(bool overtakes) {
  const int64_t thread = ThisThreadsNumber();
  std::unique_lock lock(mutex_);
  Lane* lane = Find(thread, overtakes);
  // The runs in flight may be waiting for this very thread.
  while (lane == nullptr && std::ssize(lanes_) >= MostLanes() && !overtakes && !CallsHost() &&
         !HasCurrent()) {
    const Event emptied = FirstToEmpty();
    if (emptied == Event()) break;
    lock.unlock();
    const bool has_waited = emptied.Await().ok();
    lock.lock();
    lane = Find(thread, overtakes);
    if (!has_waited) break;
  }
  if (lane == nullptr) lane = &Add();
  lane->owner = thread;
  lane->overtakes = overtakes;
  ++lane->leases;
  return Lease(lane);
}

// Null if none has a run.
Event Lanes::FirstToEmpty() const {
  Event emptied;
  for (const Lane& lane : lanes_) {
    if (lane.last_run.IsReady()) continue;
    if (emptied == Event()) emptied = Event::Pending();
    lane.last_run.OnReady([emptied](const absl::Status&) { emptied.Set(absl::OkStatus()); });
  }
  return emptied;
}

bool Lanes::CallsHost(const Lane* except) const {
  return std::ranges::any_of(lanes_, [&](const Lane& lane) {
    return &lane != except && !lane.last_call_to_host.IsReady();
  });
}

bool Lanes::HasCurrent() const {
  return std::ranges::any_of(lanes_, &WorkQueue::IsCurrent, &Lane::queue);
}

bool Lanes::IsCurrent() const {
  const std::scoped_lock lock(mutex_);
  return HasCurrent();
}

std::vector<Event> Lanes::Tails() {
  std::vector<Event> tails;
  const std::scoped_lock lock(mutex_);
  for (Lane& lane : lanes_) tails.push_back(lane.queue.Tail());
  return tails;
}

Event Lanes::OvertakingTail() {
  const std::scoped_lock lock(mutex_);
  Lane* const lane = Find(ThisThreadsNumber(), /*overtakes=*/true);
  return lane == nullptr ? Event() : lane->queue.Tail();
}

CancelOutcome Lanes::CancelStuck(const StuckRuns& stuck) {
  CancelOutcome outcome;
  const std::scoped_lock lock(mutex_);
  for (Lane& lane : lanes_) outcome += lane.queue.CancelStuck(stuck);
  return outcome;
}

}  // namespace tilerun
