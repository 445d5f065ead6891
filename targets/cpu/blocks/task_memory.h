#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "compiler/memory/plan.h"

namespace tilerun::cpu {

// The buffers of a loop of block_loop.h, if its runs of trips are tasks on threads of their own.
struct TaskMemory {
  // Nothing for any other step, for very large blocks, or if the plan has a trip touch the whole of
  // a carry.
  static std::optional<TaskMemory> Of(const memory::Step& loop,
                                      const std::vector<memory::Buffer>& buffers);

  std::vector<memory::BufferId> inputs;   // What the tasks only read, and then the outputs.
  std::vector<memory::BufferId> outputs;  // Of which each updates its own parts.
  // Each task has its own copy of the others, in one block of scratch.
  std::map<memory::BufferId, int64_t> offsets;
  int64_t scratch_size = 0;
};

}  // namespace tilerun::cpu
