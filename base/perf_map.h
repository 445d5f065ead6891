// Tells Linux's perf the names of generated functions, through /tmp/perf-PID.map. Any thread may
// call.
#pragma once

#include <cstdint>
#include <string_view>

namespace tilerun {

void StartPerfMap();
bool HasPerfMap();
void AddToPerfMap(const void* code, uint64_t size, std::string_view name);

}  // namespace tilerun
