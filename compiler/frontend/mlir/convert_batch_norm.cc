// Batch normalisation, as reductions and elementwise ops.

#include "compiler/frontend/expand/expansions.h"
#include "compiler/frontend/mlir/converters.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {

using ir::Values;

namespace {

BatchNormOptions OptionsOf(const SourceOp& op) {
  return {op.Get("feature_index").AsInt(), op.Get("epsilon").AsScalar()};
}

}  // namespace

Values ConvertBatchNormInference(SourceOp& op) {
  return BatchNormInference(op.builder(), op.operands(), OptionsOf(op));
}

Values ConvertBatchNormTraining(SourceOp& op) {
  return BatchNormTraining(op.builder(), op.operands(), OptionsOf(op));
}

Values ConvertBatchNormGrad(SourceOp& op) {
  return BatchNormGrad(op.builder(), op.operands(), OptionsOf(op));
}

}  // namespace tilerun::frontend
