// The builtins for ragged products, whose every dimension may be split. After any batch dimensions:
//
//   tilerun.ragged_dot    x[rows, depth], stack[groups, depth, columns] -> [rows, columns]
//   tilerun.ragged_outer  x[rows, depth], y[rows, columns] -> [groups, depth, columns]
//
// The third operand is sizes[groups].
#pragma once

#include "compiler/spmd/factors.h"
#include "compiler/spmd/sharded_op.h"

namespace tilerun::spmd {

// False for a malformed call, which its kernel refuses.
bool IsRaggedProduct(const ir::Op& op);

void AddRaggedFactors(const ir::Op& op, FactorRule& rule);

// If rows or groups are split, the call is told where its shard lies.
ir::Values ShardRaggedProduct(ShardedOp& op);

}  // namespace tilerun::spmd
