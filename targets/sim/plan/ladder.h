// What a collective costs on the links between chips.
#pragma once

#include <cstdint>

#include "compiler/ir/ir.h"
#include "targets/sim/plan/machine.h"

namespace tilerun::tiles {

struct CollectiveCost {
  int64_t cycles = 0;
  int64_t sent_bytes = 0;  // By the device that sends most.
};

// The program's devices sit on a ladder of `device_count` chips, in the order that `sim.order`
// names.
CollectiveCost CostOnLadder(const ir::Op& op, int device_count, const Machine& machine);

}  // namespace tilerun::tiles
