// Decides which ops of a block need a step and an array of their own.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/ir.h"

namespace tilerun::tiles {

// For each op that is not a view, the op whose step does its work; that may be itself. A view only
// changes how an array is read, and has no entry.
using Absorbers = absl::flat_hash_map<const ir::Op*, const ir::Op*>;

// An elementwise op joins its user's step if it has just one, and if waiting for that keeps no more
// memory alive.
Absorbers FoldOps(const ir::Block& block);

// Whether the op computes each element of its result from a few of its operands.
bool IsPointwise(const ir::Op& op);

// Whether the result has the operand's bytes in the same order.
bool KeepsLayout(const ir::Op& op);

}  // namespace tilerun::tiles
