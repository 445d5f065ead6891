// Internal to driver/.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <vector>

#include "absl/status/statusor.h"
#include "config/options.pb.h"
#include "driver/executor/allocator.h"
#include "driver/executor/lanes.h"
#include "driver/executor/memory_commands.h"
#include "driver/executor/platform.h"
#include "driver/executor/rounding_keys.h"
#include "driver/executor/work_queue.h"

namespace tilerun {

class RaceChecker;

// What the parts of one executor share: its memory, its queues and its lock. Any thread may call.
class ExecutorCore {
 public:
  ExecutorCore(std::unique_ptr<Device> device, const config::Options& options);

  Allocator& allocator() const { return *allocator_; }
  MemoryCommands& commands() { return commands_; }
  RoundingKeys& rounding_keys() { return rounding_keys_; }
  const DeviceCompute& compute() const { return compute_; }
  // Only the platform calls, before it hands the executor out.
  void set_compute(DeviceCompute compute) { compute_ = std::move(compute); }
  config::Connection connection() const { return connection_; }
  bool attaches() const {
    return connection_ == config::ALWAYS || connection_ == config::ON_DEMAND;
  }
  bool is_checking() const { return race_checker_ != nullptr; }
  uint64_t checking_seed() const { return checking_seed_; }
  // Null outside the checking mode.
  RaceChecker* race_checker() const { return race_checker_; }

  // Guards the executor's arrays. It is held briefly: never while waiting, and never while
  // releasing a block, which may call the user's code.
  std::mutex& array_mutex() { return array_mutex_; }

  // See Executor.
  static void ServeRunsOnThisThread();
  static bool ThisThreadServesRuns();
  CancelOutcome CancelRuns(const StuckRuns& stuck);

  // Programs run on these. Array transfers have a queue of their own, which they join only once
  // their source is ready, so they never wait for a program that they do not depend on.
  Lanes& lanes() { return lanes_; }
  WorkQueue& transfers() { return transfers_; }
  // For the thunks of running programs that name a stream.
  WorkQueue& SideQueue(uint32_t stream_id);

  // Notes a transfer that holds memory of this device until `done`.
  void TrackTransfer(const Event& done);

  // Returns how many streams the device has had, with this one.
  int AddStream(WorkQueue& queue);
  void RemoveStream(WorkQueue& queue);

  // Calls `attempt`, which needs at least `bytes` of device memory and returns a StatusOr. If
  // memory is short, waits for queued work to release some and tries again, so that the outcome
  // does not depend on how far the device has got.
  template <typename Attempt>
  auto RetryWhenFull(int64_t bytes, Attempt attempt) {
    auto result = attempt();
    for (int round = 0; !result.ok() && MayRetry(result.status(), bytes, round); ++round) {
      const bool waited = AwaitReleases();
      result = attempt();
      if (!waited) break;
    }
    return result;
  }

  // For memory that the user asks for, or that a program keeps.
  absl::StatusOr<BlockRef> Allocate(int64_t size, Residency residency,
                                    Allocator::Use use = Allocator::Use::kFixed);

  absl::Status Synchronize();

 private:
  friend class LaunchScope;

  bool MayRetry(const absl::Status& status, int64_t bytes, int round) const;
  // Waits for the programs and transfers in flight, and returns whether there were any.
  bool AwaitReleases();
  // In the checking mode, gives the queue delays of its own. The caller holds `queue_mutex_`.
  void Shuffle(WorkQueue& queue);

  const config::Connection connection_;
  RaceChecker* const race_checker_;
  const uint64_t checking_seed_;
  const std::shared_ptr<Allocator> allocator_;
  MemoryCommands commands_;
  RoundingKeys rounding_keys_;
  DeviceCompute compute_;

  std::mutex array_mutex_;  // Also guards the lanes, and the next.
  RunOnLane last_with_collectives_;

  std::mutex queue_mutex_;  // Guards the next five.
  std::vector<Event> transfers_in_flight_;
  std::vector<WorkQueue*> streams_;
  std::map<uint32_t, WorkQueue> side_queues_;
  int stream_count_ = 0;
  std::mt19937_64 shuffle_seeds_;

  // Last, so that their threads have ended before the rest is destroyed.
  WorkQueue transfers_{"tilerun-copy"};
  Lanes lanes_;
};

// Succeeds when `event` ends, whatever its outcome.
Event Over(const Event& event);

// Appends `event`, first dropping those that have ended if the list would otherwise grow.
void AppendPending(std::vector<Event>& events, const Event& event);

}  // namespace tilerun
