// Rewrites that give propagation and the partitioner an easier program with the same meaning.
#pragma once

#include "compiler/ir/ir.h"

namespace tilerun::spmd {

// Makes plain slices and updates of the gathers, scatters and dynamic slices that have one constant
// index, as `u.at[1:-1].set(v)` does. Those need only move the borders of shards.
void ResolveConstantIndices(ir::Block& main);

// Makes one shifting pad of a pad and a slice back to the array's shape, as a stencil has. The
// padded array would have longer shards, and so be further out of step on each device.
void MergeSlicesIntoPads(ir::Block& main);

// Gives each user of a constant array a copy of its own, so that it does not tie their shardings
// together.
void CopyConstantsForUsers(ir::Block& main);

}  // namespace tilerun::spmd
