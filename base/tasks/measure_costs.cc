#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "base/spin.h"
#include "base/tasks/replay.h"
#include "base/tasks/scheduler.h"

namespace tilerun::tasks {
namespace {

// How long after the call of a loop its caller and a worker each begin a task.
struct Starts {
  double caller = 0;
  double worker = 0;
};

Starts TimeOneLoop(Scheduler& scheduler) {
  using Clock = std::chrono::steady_clock;
  Starts starts;
  std::atomic<bool> has_come = false;
  const std::thread::id caller = std::this_thread::get_id();
  const Clock::time_point called = Clock::now();
  scheduler.ParallelFor(2, [&](int64_t) {
    const double seconds = std::chrono::duration<double>(Clock::now() - called).count();
    if (std::this_thread::get_id() != caller) {
      starts.worker = seconds;
      has_come = true;
    } else if (starts.caller == 0) {
      starts.caller = seconds;
      SpinUntil(std::chrono::milliseconds(10), [&] { return has_come.load(); });
    }
  });
  return starts;
}

// The lower quartiles, since other processes only ever add to them.
Starts UsualStarts(Scheduler& scheduler, int count, std::chrono::microseconds pause) {
  std::vector<double> callers;
  std::vector<double> workers;
  for (int i = 0; i < count; ++i) {
    std::this_thread::sleep_for(pause);
    const Starts starts = TimeOneLoop(scheduler);
    callers.push_back(starts.caller);
    workers.push_back(starts.worker);
  }
  std::ranges::sort(callers);
  std::ranges::sort(workers);
  return {callers[count / 4], workers[count / 4]};
}

}  // namespace

ThreadCosts MeasureThreadCosts() {
  Scheduler scheduler(2);
  const Starts polling = UsualStarts(scheduler, 4001, {});
  const Starts sleeping = UsualStarts(scheduler, 21, 3 * kPatience);
  return {.hand_off = polling.worker, .waking = sleeping.caller, .rising = sleeping.worker};
}

}  // namespace tilerun::tasks
