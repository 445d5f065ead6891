#pragma once

#include "compiler/loops/kernel.h"

namespace tilerun::loops {

// Joins neighbouring loops that every index treats as one, so that an elementwise kernel of any
// rank is a single loop.
void MergeLoops(Kernel& kernel);

// Makes the root's loop at `level` two, of which the inner has `inner_extent`, a proper divisor.
void SplitLoop(Kernel& kernel, int level, int64_t inner_extent);

}  // namespace tilerun::loops
