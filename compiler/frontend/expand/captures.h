// A StableHLO region may use the values around it, and a region of the IR may not. These functions
// close a freshly imported region, whose own inner regions are closed already.
#pragma once

#include <span>

#include "compiler/ir/ir.h"

namespace tilerun::frontend {

// For while and case. Copies in the splat constants that the regions use, and gives every region
// one more argument for each other outside value. Returns those values, for the op to pass.
ir::Values PassCaptures(std::span<ir::Block> regions);

// For combiners and comparators, whose arguments are fixed. Copies in the outside values, and
// throws a Refusal unless they follow from constants alone.
ir::Block CopyCaptures(ir::Block region);

}  // namespace tilerun::frontend
