// The passes that options turn on to trade time against memory.
#pragma once

#include "compiler/ir/ir.h"
#include "config/options.pb.h"

namespace tilerun::schedule {

// Makes one op of independent products that share an operand, and of gathers from one table, as
// `sim.combine_products` and `sim.combine_lookups` ask. Run MergeDuplicates first.
void Combine(ir::Block& main, const config::Options& options);

// Whether the passes below have anything to do. They leave a block as it was unless they can lower
// its peak.
bool IsAskedFor(const config::Options& options);

// Orders the ops as `schedule.scheduler` says. Side effects keep their order.
void Reorder(ir::Block& main, const config::Options& options);

// With `schedule.recompute`, drops values that are unused at the peak, and computes them again
// afterwards, to the same bits. Run it after the last MergeDuplicates.
void Recompute(ir::Block& main, const config::Options& options);
// The same for a program that never runs, where any product may be repeated.
void RecomputeForPlanning(ir::Block& main, const config::Options& options);

// Fusing moves an op to its user, which keeps its operands alive until then. This puts a barrier
// after each op where that would undo the passes above. Remove the barriers after fusing.
void PinValues(ir::Block& main);

}  // namespace tilerun::schedule
