#pragma once

#include "compiler/ir/ir.h"

namespace tilerun::ir {

// For a block in which some ops come too late. Moves each op's producers, and the side effects
// before it, ahead of it. The rest keep their order.
void RestoreOrder(Block& block);

}  // namespace tilerun::ir
