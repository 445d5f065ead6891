#pragma once

#include "compiler/ir/bitcasts.h"
#include "compiler/ir/ir.h"

namespace tilerun::passes {

// Whether a kernel reads the op's result as cheaply as an array, so that each user may have a copy
// of the op.
inline bool IsFreeWhenFused(const ir::Op& op) {
  return op.operands.empty() || op.opcode == ir::Opcode::kBroadcastInDim ||
         op.opcode == ir::Opcode::kReshape || op.opcode == ir::Opcode::kSlice ||
         ir::SplitsElements(op);
}

}  // namespace tilerun::passes
