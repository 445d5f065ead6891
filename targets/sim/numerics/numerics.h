// tilesim's numeric options, as rewrites of the IR. docs/numerics.md says what each means.
#pragma once

#include "compiler/ir/ir.h"
#include "config/chip.pb.h"
#include "config/options.pb.h"

namespace tilerun::numerics {

// Whether any option asks for other arithmetic than the CPU's.
bool IsAskedFor(const config::Sim& sim);

bool HasTraps(const config::Sim& sim);

// It tells library functions from the user's formulas by the places of their ops.
// Run it on the partitioned module, before any pass that folds or merges ops.
void Apply(ir::Module& module, const config::Sim& sim, const config::Chip& chip);

}  // namespace tilerun::numerics
