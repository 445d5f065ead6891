// The queues on which a device runs programs. Internal to driver/ and plugin/.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "driver/executor/cancellation.h"
#include "driver/executor/event.h"
#include "driver/executor/work_queue.h"

namespace tilerun {

class MemoryBlock;

// Its runs follow each other. The executor's lock guards the fields that are not thread-safe.
struct Lane {
  WorkQueue queue{"tilerun-run"};
  int64_t owner = 0;                   // The thread that took it last.
  bool overtakes = false;              // Whether that took it to pass its own earlier runs.
  std::atomic<int> leases = 0;         // Launches that have chosen it, and are not queued yet.
  Event last_run;                      // These two end with the runs.
  Event last_call_to_host;             // Of a run that may wait for a function of the host.
  std::weak_ptr<MemoryBlock> scratch;  // Its runs never overlap, so they share their temporaries.
};

// A thread keeps a lane for as long as it has runs in flight, so its runs keep their order, and
// those of other threads go beside them. Orders between lanes are left to LaunchScope. A run only
// ever waits for runs that were launched before it, so lanes cannot deadlock.
//
// Any thread may call, without the executor's lock unless a method says otherwise.
class Lanes {
 public:
  struct EndLease {
    void operator()(Lane* lane) const { --lane->leases; }
  };
  using Lease = std::unique_ptr<Lane, EndLease>;

  // Unless `by_thread`, all threads share the first lane, and only those that overtake get others.
  // With a seed, runs are delayed at random.
  Lanes(std::mutex& executor_lock, bool by_thread, std::optional<uint64_t> delay_seed);

  // The lane for this thread's next run. It waits if very many are in use.
  Lease Take(bool overtakes);

  WorkQueue& first() { return first_.queue; }

  // Whether a run on any lane but `except` may be waiting for a function of the host. The caller
  // holds the executor's lock.
  bool CallsHost(const Lane* except = nullptr) const;

  // Whether the caller is a lane's thread.
  bool IsCurrent() const;

  // These end after the runs launched so far: all, or those by which this thread overtook.
  std::vector<Event> Tails();
  Event OvertakingTail();

  CancelOutcome CancelStuck(const StuckRuns& stuck);

 private:
  Lane* Find(int64_t thread, bool overtakes);
  Lane& Add();
  bool HasCurrent() const;
  Event FirstToEmpty() const;

  std::mutex& mutex_;
  const bool by_thread_;
  const std::optional<uint64_t> delay_seed_;
  std::deque<Lane> lanes_;
  Lane& first_ = Add();
};

}  // namespace tilerun
