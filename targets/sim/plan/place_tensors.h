#pragma once

#include "targets/sim/plan/machine.h"
#include "targets/sim/plan/steps.h"

namespace tilerun::tiles {

// Maps the tensors to tiles, step by step, and fits each step's buffers into the memory that is
// left. Returns the plan with its memory, and the time that each step takes on the tiles.
proto::TilePlan PlaceTensors(Steps steps, const Machine& machine);

}  // namespace tilerun::tiles
