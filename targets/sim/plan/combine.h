#pragma once

#include "compiler/ir/ir.h"
#include "config/options.pb.h"

namespace tilerun::tiles {

// Makes one op of independent products that share an operand, and of gathers from one table, as
// `sim.combine_products` and `sim.combine_lookups` ask. Run MergeDuplicates first.
void Combine(ir::Block& main, const config::Options& options);

}  // namespace tilerun::tiles
