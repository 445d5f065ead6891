// The passes that choose the order of ops, to save memory.
#pragma once

#include "compiler/ir/ir.h"
#include "config/options.pb.h"

namespace tilerun::memory {

// Orders ops so that whatever reads an array runs before the op that could update it in place.
void OrderReadsBeforeUpdates(ir::Block& main);

// Whether the options turn on either pass below. Those leave a block as it was unless they can
// lower its peak.
bool IsAskedFor(const config::Options& options);

// Orders the ops as `schedule.scheduler` says. Side effects keep their order.
void Reorder(ir::Block& main, const config::Options& options);

// With `schedule.recompute`, drops values that are unused at the peak, and computes them again
// afterwards. Of the products, it repeats only those for which `may_repeat` holds. Run it after the
// last MergeDuplicates.
void Recompute(ir::Block& main, const config::Options& options, bool (*may_repeat)(const ir::Op&));

}  // namespace tilerun::memory
