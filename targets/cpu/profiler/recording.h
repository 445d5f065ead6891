// Where the time of runs on tilecpu goes.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "driver/runtime/run_observer.h"
#include "targets/cpu/profiler/kernel_facts.h"

namespace tilerun::cpu {

struct KernelRecord {
  KernelFacts facts;
  int64_t calls = 0;
  // Without what is nested in it. Inline kernels share their loop's by their modelled cycles.
  double seconds = 0;
};

struct ProgramRecord {
  std::string name;
  int64_t memory_bytes = 0;  // Of all its allocations.
  int64_t runs = 0;
  double seconds = 0;
  std::vector<KernelRecord> kernels;
};

struct TimeEvent {
  int device = 0;  // Positions in the lists of the TimeRecord.
  int program = 0;
  int kernel = -1;  // -1 for the whole run.
  std::chrono::system_clock::time_point start;
  std::chrono::nanoseconds length{0};
};

struct TimeRecord {
  std::vector<std::string> devices;
  std::vector<ProgramRecord> programs;
  std::deque<TimeEvent> events;  // The latest.
  int64_t dropped_events = 0;
  double dropped_seconds = 0;  // Of the programs that came after the limit on their number.
};

// Give it to runtime::AddRunObserver. Any thread may call.
class Recording final : public runtime::RunObserver {
 public:
  explicit Recording(int64_t max_events) : max_events_(max_events) {}

  void Observe(const runtime::TimedRun& run) override;
  TimeRecord Read() const;

 private:
  using Counts = std::map<std::pair<int, int>, int64_t>;  // By op id and branch.

  void AddEvents(const runtime::TimedRun& run, int program);

  const int64_t max_events_;
  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  const std::chrono::system_clock::time_point began_at_ = std::chrono::system_clock::now();

  mutable std::mutex mutex_;          // Guards all below.
  TimeRecord record_;                 // Its thunks' times still include what is nested in them.
  std::map<int64_t, int> positions_;  // By a program's number.
  std::vector<Counts> counts_;        // By position.
};

}  // namespace tilerun::cpu
