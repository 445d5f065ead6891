#pragma once

#include "compiler/ir/ir.h"
#include "targets/sim/plan/machine.h"
#include "targets/sim/plan/steps.h"

namespace tilerun::tiles {

// Turns `main` into steps, in its order. `module` gives the donations and memory kinds. The ladder
// has `device_count` chips.
Steps ListSteps(const ir::Block& main, const ir::Module& module, int device_count,
                const Machine& machine);

}  // namespace tilerun::tiles
