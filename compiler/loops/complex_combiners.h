// The ways of combining complex numbers that a loop nest knows.
#pragma once

#include "compiler/ir/ir.h"

namespace tilerun::loops {

// For a region that adds or multiplies two complex numbers, one that does so to their parts, as
// Nest::combiner. It lasts for ever. Any region on real numbers stands for itself.
const ir::Block* CombinerOfParts(const ir::Block& region);

}  // namespace tilerun::loops
