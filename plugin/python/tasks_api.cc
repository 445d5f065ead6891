// The C functions behind tilerun_bench/cores.py.

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/export.h"
#include "base/tasks/parallel.h"
#include "base/tasks/replay.h"
#include "base/tasks/trace.h"
#include "base/usable_cpus.h"
#include "plugin/python/report.h"

namespace tilerun::plugin {

extern "C" {

TILERUN_API int tilerun_usable_cpus(int* count) {
  return Report([&] {
    *count = UsableCpuCount();
    return absl::OkStatus();
  });
}

// `costs` are the three fields of tasks::ThreadCosts.
TILERUN_API int tilerun_measure_thread_costs(double* costs) {
  return Report([&] {
    const auto [hand_off, waking, rising] = tasks::MeasureThreadCosts();
    costs[0] = hand_off;
    costs[1] = waking;
    costs[2] = rising;
    return absl::OkStatus();
  });
}

TILERUN_API int tilerun_begin_trace() {
  return Report([] {
    tasks::BeginTrace();
    return absl::OkStatus();
  });
}

// Ends the trace, and replays it on the process's number of threads. `times` are the first two
// fields of tasks::Replayed. `idle` has a line for each label: its share, a space and the label.
TILERUN_API int tilerun_replay_trace(const double* costs, double* times, const char** idle) {
  return Report([&] {
    const tasks::Replayed replayed =
        tasks::Replay(tasks::EndTrace(), ThreadCount(), {costs[0], costs[1], costs[2]});
    times[0] = replayed.seconds;
    times[1] = replayed.work_seconds;
    std::string lines;
    for (const auto& [label, share] : replayed.idle) {
      absl::StrAppend(&lines, share, " ", std::string(label), "\n");
    }
    *idle = LendText(std::move(lines));
    return absl::OkStatus();
  });
}

}  // extern "C"

}  // namespace tilerun::plugin
