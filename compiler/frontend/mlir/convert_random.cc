// Random numbers, as integer arithmetic that fuses like any other. The generators are those of
// Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011). Counters and words are laid
// out as on XLA:CPU, so a state gives the same bits there and here.

#include <algorithm>
#include <array>
#include <numbers>

#include "compiler/frontend/expand/expansions.h"
#include "compiler/frontend/mlir/converters.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {

using ir::Values;
using enum ElementType;

Values ConvertRngBitGenerator(SourceOp& op) {
  return RandomBits(op.builder(), op.Get("rng_algorithm").AsInt(), op.operand(0),
                    op.result_shapes());
}

Values ConvertRng(SourceOp& op) {
  return {RandomSample(op.builder(), op.Get("rng_distribution").AsInt(), op.operand(0),
                       op.operand(1), op.result_shape())};
}

}  // namespace tilerun::frontend
