#pragma once

#include "compiler/ir/builder.h"
#include "targets/cpu/blocks/sweep.h"

namespace tilerun::cpu {

// Writes a sweep as loops over blocks of these sizes, by label, and returns the whole value of each
// output. All sizes divide the scores', except that the last block along the last of the rows may
// be longer.
ir::Values WriteSweep(const Scores& scores, const Sweep& sweep, const Dims& sizes, ir::Builder& b);

}  // namespace tilerun::cpu
