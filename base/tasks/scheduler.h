#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/tasks/loop.h"
#include "base/tasks/sleepers.h"

namespace tilerun::tasks {

// Workers that share the tasks of any number of loops with the loops' callers. Any thread may call,
// but a task of one scheduler may not call another.
//
// A caller whose tasks are all taken helps only with loops that are nested in its own. So it never
// holds up its own work for another's, or meets a lock of its own, and its scratch stays a stack.
class Scheduler {
 public:
  // The process's, with ThreadCount() threads. Never destroyed.
  static Scheduler& Shared();

  // `thread_count` includes a caller. The workers start with the first loop.
  Scheduler(int thread_count, int cpu_count);
  explicit Scheduler(int thread_count) : Scheduler(thread_count, thread_count) {}
  ~Scheduler();
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  int thread_count() const { return thread_count_; }

  // As in parallel.h.
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task);

  // Calls `task` `count` times, and once more for each that those calls ask for through `add`, up
  // to Notice::kMaxTasks in all. Otherwise it is like ParallelFor.
  using Add = absl::FunctionRef<void(int64_t more)>;
  void RunGrowing(int64_t count, absl::FunctionRef<void(Add add)> task);

  // Says whether this thread keeps a CPU busy, and returns what was said before. Each busy thread
  // beyond the first takes the place of a worker. Callers count as busy during their loops.
  bool SetBusy(bool busy);

  // How many workers are polling or working.
  int AwakeWorkers() const { return thread_count_ - 1 - workers_asleep_.CountBelow(thread_count_); }

 private:
  // With this many open there is work for all, so a further loop is left to its caller.
  static constexpr int kMaxLoops = 64;
  // By loop, the last notice in which a thread found nothing more to claim.
  using Seen = std::array<Notice, kMaxLoops>;

  void StartWorkers();
  void Serve(int seat);
  int SeatsWithCpu() const;
  int UsableSeats() const;
  void WakeWorkers() { WakeWorkers(SeatsWithCpu()); }
  void WakeWorkers(int seats);

  bool Share(int64_t count, bool grows, Loop::Job& job);
  int TakeLoop();
  void Join(int index, Notice worked);
  int FindNews(const Seen& seen, uint64_t lineage) const;
  bool WorkOn(int index, Notice notice, absl::FunctionRef<bool()> goes_on);

  const int thread_count_;
  const int cpu_count_;                   // At most that.
  std::vector<std::atomic<int>> caches_;  // By seat.
  std::vector<std::thread> workers_;      // From seat 1 on.
  Sleepers workers_asleep_;               // By seat.
  Sleepers callers_asleep_;               // By loop.

  // Workers poll these, which seldom change.
  std::atomic<bool> started_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> loops_used_ = 0;  // No later one has ever been opened.
  std::atomic<int> displaced_ = 0;   // How many of the last seats have given way to busy threads.

  // Callers write these, and workers seldom read them.
  alignas(kApart) std::atomic<uint64_t> loops_taken_ = 0;
  std::atomic<int64_t> demand_ = 0;  // How many workers the open loops could use.
  std::atomic<int> busy_ = 0;

  std::array<Loop, kMaxLoops> loops_;
};

}  // namespace tilerun::tasks
