#pragma once

#include <vector>

#include "compiler/ir/ir.h"
#include "targets/cpu/machine.h"

namespace tilerun::cpu {

// The ops that one kernel computes. An op may be in several groups, and is then computed in each.
struct FusionGroup {
  std::vector<const ir::Op*> ops;  // Last to first: ops[0] is the root, where the kernel runs.
  ir::Values results;              // What it leaves in memory.
};

// Divides the ops of one block that generated code will run. A reshape is never a root: where its
// result is needed in memory it stays as it is, and so do constants.
std::vector<FusionGroup> ChooseFusionGroups(const ir::Block& block, const CpuMachine& machine);

}  // namespace tilerun::cpu
