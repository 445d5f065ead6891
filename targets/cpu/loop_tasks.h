#pragma once

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "compiler/memory/plan.h"
#include "targets/cpu/machine.h"

namespace tilerun::cpu {

using TaskCounts = absl::flat_hash_map<const memory::Step*, int64_t>;

// If one thread does much of a loop's work, what the loop writes is in that thread's cache, and a
// kernel that others share waits for it to move there and back. This gives the kernels of such a
// loop as many tasks as are worth that. For any other loop it is empty.
TaskCounts TaskCountsIn(const memory::Step& loop, const std::vector<memory::Buffer>& buffers,
                        const CpuMachine& machine);

}  // namespace tilerun::cpu
