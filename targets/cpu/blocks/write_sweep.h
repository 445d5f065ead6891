#pragma once

#include "compiler/ir/builder.h"
#include "targets/cpu/blocks/sweep.h"

namespace tilerun::cpu {

// The divisor of `size` in [least, most] that is nearest to `ideal`, or else `otherwise`.
int64_t DivisorNear(int64_t size, int64_t ideal, int64_t least, int64_t most, int64_t otherwise);

// Writes a sweep as loops over blocks of these sizes, by label, and returns the whole value of each
// output. All sizes divide the scores', except that the last block along the last of the rows may
// be longer.
ir::Values WriteSweep(const Scores& scores, const Sweep& sweep, const Dims& sizes, ir::Builder& b);

}  // namespace tilerun::cpu
