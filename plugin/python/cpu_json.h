#pragma once

#include <string>

#include "targets/cpu/profiler/peaks.h"
#include "targets/cpu/profiler/recording.h"

namespace tilerun::plugin {

// The field `cpu` of a report. docs/profiling.md has the format.
std::string ToJson(const cpu::TimeRecord& record, const cpu::Peaks& peaks);

}  // namespace tilerun::plugin
