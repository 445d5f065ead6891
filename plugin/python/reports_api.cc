// The C functions behind tilerun/_reports.

#include <cstdint>

#include "base/export.h"
#include "base/status.h"
#include "plugin/process.h"
#include "plugin/python/cpu_json.h"
#include "plugin/python/report.h"
#include "plugin/recorder.h"
#include "targets/sim/device/trace_compile.h"

namespace tilerun::plugin {

extern "C" {

TILERUN_API int tilerun_report_options(const char** directory, int64_t* max_bytes,
                                       int64_t* max_events) {
  return Report([&]() -> absl::Status {
    TILERUN_ASSIGN_OR_RETURN(const config::Options options, CurrentOptions());
    *directory = LendText(options.report().directory());
    *max_bytes = options.report().max_bytes();
    *max_events = options.report().max_events();
    return absl::OkStatus();
  });
}

TILERUN_API int tilerun_recorder_start(int64_t max_events, bool times_cpu, Recorder** recorder) {
  return Report([&] {
    *recorder = new Recorder({.events = max_events}, times_cpu);
    return absl::OkStatus();
  });
}

TILERUN_API int tilerun_recorder_stop(Recorder* recorder) {
  return ReportUnlessForked([&] { recorder->Stop(); });
}

TILERUN_API int tilerun_recorder_read(const Recorder* recorder, const char** json) {
  return Report([&] {
    *json = LendText(sim::ToJson(recorder->Read()));
    return absl::OkStatus();
  });
}

// Of a recorder that times tilecpu.
TILERUN_API int tilerun_recorder_read_cpu(const Recorder* recorder, const char** json) {
  return Report([&] {
    *json = LendText(ToJson(recorder->cpu()->Read(), cpu::MeasurePeaks()));
    return absl::OkStatus();
  });
}

TILERUN_API int tilerun_recorder_destroy(Recorder* recorder) {
  return ReportUnlessForked([&] { delete recorder; });
}

// `listener` may be null.
TILERUN_API int tilerun_set_refusal_listener(void (*listener)()) {
  return Report([&] {
    sim::SetRefusalListener(listener);
    return absl::OkStatus();
  });
}

}  // extern "C"
}  // namespace tilerun::plugin
