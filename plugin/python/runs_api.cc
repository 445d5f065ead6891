// The C functions behind tilerun/_launches.py and tilerun/_failures.py.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/export.h"
#include "driver/executor/executor_core.h"
#include "driver/runtime/effectful_run.h"
#include "driver/runtime/failure_log.h"
#include "plugin/pjrt/callback_wait.h"
#include "plugin/process.h"
#include "plugin/python/report.h"

namespace tilerun::plugin {

// A view of an EffectfulRun::Facts.
struct HostRun {
  int64_t number;
  const char* program;
  const char* device;
  const feeds::Handle* feeds;
  size_t feed_count;
  int64_t thread;
  bool is_nested;
  bool has_unbounded_loop;
  bool has_lasting_effects;
  bool asks_has_next;
};

namespace {

std::chrono::steady_clock::time_point FromMonotonic(int64_t nanoseconds) {
  return std::chrono::steady_clock::time_point(std::chrono::nanoseconds(nanoseconds));
}

}  // namespace

extern "C" {

// A new event that ends after the runs launched so far, on all devices.
TILERUN_API int tilerun_launches_mark(Event** mark) {
  return Report([&] {
    std::vector<Event> tails;
    for (const auto& device : OpenDevices()) {
      Lanes& lanes = device->core().lanes();
      tails.push_back(ExecutorCore::ThisThreadServesRuns() ? lanes.OvertakingTail()
                                                           : Event::All(lanes.Tails()));
    }
    *mark = new Event(Event::All(tails));
    return absl::OkStatus();
  });
}

TILERUN_API bool tilerun_launches_ended(const Event* mark) { return mark->IsReady(); }

TILERUN_API void tilerun_launches_destroy(const Event* mark) { delete mark; }

// The list lasts until this thread calls again.
TILERUN_API int tilerun_effectful_runs(const HostRun** list, size_t* count) {
  return ReportUnlessForked([&] {
    thread_local std::vector<runtime::EffectfulRun::Facts> runs;
    thread_local std::vector<HostRun> views;
    views.clear();
    runs = runtime::EffectfulRun::InFlight();
    for (const runtime::EffectfulRun::Facts& run : runs) {
      views.push_back({run.number, run.program.c_str(), run.device.c_str(), run.feeds.data(),
                       run.feeds.size(), run.thread, run.is_nested, run.has_unbounded_loop,
                       run.has_lasting_effects, run.asks_has_next});
    }
    *list = views.data();
    *count = views.size();
  });
}

// Executor::CancelRuns, on every open device. The times are nanoseconds of CLOCK_MONOTONIC.
TILERUN_API int tilerun_cancel_runs(int64_t launched_before, int64_t started_before, int* cancelled,
                                    int* in_flight) {
  return Report([&] {
    CancelOutcome outcome;
    for (const auto& executor : OpenDevices()) {
      outcome +=
          executor->CancelRuns({FromMonotonic(launched_before), FromMonotonic(started_before)});
    }
    *cancelled = outcome.cancelled;
    *in_flight = outcome.in_flight;
    return absl::OkStatus();
  });
}

TILERUN_API void tilerun_finish_callbacks_in_calls() { pjrt::FinishCallbacksInCalls(); }

TILERUN_API void tilerun_note_error_seen(const char* text, size_t size) {
  ReportUnlessForked([&] { runtime::FailureLog::Shared().NoteSeen({text, size}); });
}

// `error` is the oldest, or empty.
TILERUN_API int tilerun_take_unseen_failures(int64_t* count, const char** error) {
  return Report([&] {
    const std::vector<absl::Status> unseen = runtime::FailureLog::Shared().TakeUnseen();
    *count = std::ssize(unseen);
    *error = LendText(unseen.empty() ? "" : unseen[0].ToString());
    return absl::OkStatus();
  });
}

}  // extern "C"
}  // namespace tilerun::plugin
