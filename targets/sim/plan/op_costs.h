// What each op asks of the tiles, beyond reading its operands and writing its results.
#pragma once

#include "compiler/ir/ir.h"
#include "targets/sim/plan/machine.h"
#include "targets/sim/plan/steps.h"

namespace tilerun::tiles {

// Adds to `work`. Returns false if nothing is known of the op, as of a user's custom call.
bool AddOpWork(const ir::Op& op, const Machine& machine, Work& work);

// Whether the op touches only some elements of this operand, or moves it by itself.
bool ReadsOwnWay(const ir::Op& op, size_t operand);

// The elements of operand 0 that an op that indexes it reads or writes.
int64_t IndexedElements(const ir::Op& op);

}  // namespace tilerun::tiles
