#include "driver/executor/executor_core.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/status.h"
#include "driver/executor/race_checker.h"

namespace tilerun {
namespace {

// One round is enough for one thread. Others may take the memory that it waited for, but must not
// be able to keep it waiting for ever.
constexpr int kMaxRetries = 8;

thread_local bool serves_runs = false;

}  // namespace

ExecutorCore::ExecutorCore(std::unique_ptr<Device> device, const config::Options& options)
    : connection_(options.connection()),
      race_checker_(options.checking().enabled() ? &RaceChecker::Shared() : nullptr),
      checking_seed_(options.checking().seed()),
      allocator_(std::make_shared<Allocator>(std::move(device), options.checking().enabled())),
      commands_(*allocator_),
      shuffle_seeds_(options.checking().seed() + allocator_->description().ordinal),
      // Another device does one thing at a time, and a model's clock counts on that.
      lanes_(array_mutex_, /*by_thread=*/allocator_->description().is_host,
             is_checking() ? std::optional(shuffle_seeds_()) : std::nullopt) {
  Shuffle(transfers_);
}

void ExecutorCore::Shuffle(WorkQueue& queue) {
  if (race_checker_ != nullptr) queue.DelayTasks(shuffle_seeds_());
}

void ExecutorCore::ServeRunsOnThisThread() { serves_runs = true; }
bool ExecutorCore::ThisThreadServesRuns() { return serves_runs; }

CancelOutcome ExecutorCore::CancelRuns(const StuckRuns& stuck) { return lanes_.CancelStuck(stuck); }

WorkQueue& ExecutorCore::SideQueue(uint32_t stream_id) {
  const std::scoped_lock lock(queue_mutex_);
  const auto [entry, is_new] =
      side_queues_.try_emplace(stream_id, "tilerun-side", WorkQueue::AtExit::kGoOn);
  if (is_new) Shuffle(entry->second);
  return entry->second;
}

void ExecutorCore::TrackTransfer(const Event& done) {
  const std::scoped_lock lock(queue_mutex_);
  AppendPending(transfers_in_flight_, done);
}

int ExecutorCore::AddStream(WorkQueue& queue) {
  const std::scoped_lock lock(queue_mutex_);
  Shuffle(queue);
  streams_.push_back(&queue);
  return ++stream_count_;
}

void ExecutorCore::RemoveStream(WorkQueue& queue) {
  const std::scoped_lock lock(queue_mutex_);
  std::erase(streams_, &queue);
}

absl::StatusOr<BlockRef> ExecutorCore::Allocate(int64_t size, Residency residency,
                                                Allocator::Use use) {
  if (allocator_->model() != nullptr && residency == Residency::kDevice) {
    TILERUN_RETURN_IF_ERROR(allocator_->model()->BookAllocation(size));
  }
  return RetryWhenFull(residency == Residency::kDevice ? size : 0,
                       [&] { return allocator_->Allocate(size, residency, use); });
}

bool ExecutorCore::MayRetry(const absl::Status& status, int64_t bytes, int round) const {
  return absl::IsResourceExhausted(status) && round < kMaxRetries &&
         bytes <= allocator_->description().memory_bytes.value_or(bytes) && !serves_runs &&
         !lanes_.IsCurrent() && !transfers_.IsCurrent();
}

bool ExecutorCore::AwaitReleases() {
  std::vector<Event> events = lanes_.Tails();
  {
    const std::scoped_lock lock(queue_mutex_);
    events.insert(events.end(), transfers_in_flight_.begin(), transfers_in_flight_.end());
  }
  const bool waiting = !std::ranges::all_of(events, &Event::IsReady);
  for (const Event& event : events) event.Await().IgnoreError();
  return waiting;
}

absl::Status ExecutorCore::Synchronize() {
  const RaceChecker::Clock queued =
      race_checker_ ? race_checker_->AfterDevice(this) : RaceChecker::Clock();
  const bool runs_may_wait = serves_runs || lanes_.IsCurrent();
  std::vector<Event> tails;
  {
    const std::scoped_lock lock(queue_mutex_);
    if (runs_may_wait || transfers_.IsCurrent() ||
        std::ranges::any_of(streams_, &WorkQueue::IsCurrent)) {
      return absl::FailedPreconditionError(
          "a callback cannot synchronise the device that runs it: it would wait for itself");
    }
    for (WorkQueue* stream : streams_) tails.push_back(stream->Tail());
  }
  AwaitReleases();
  for (const Event& tail : tails) tail.Await().IgnoreError();
  if (race_checker_ != nullptr) race_checker_->HostHasSeen(queued);
  return absl::OkStatus();
}

Event Over(const Event& event) {
  if (event.IsReady()) return {};
  Event over = Event::Pending();
  event.OnReady([over](const absl::Status&) { over.Set(absl::OkStatus()); });
  return over;
}

void AppendPending(std::vector<Event>& events, const Event& event) {
  if (events.size() == events.capacity()) {
    std::erase_if(events, [](const Event& earlier) { return earlier.IsReady(); });
    events.reserve(2 * events.size());
  }
  events.push_back(event);
}

}  // namespace tilerun
