// Products, gathers, linear algebra, batch normalisation and random numbers.

#include <algorithm>
#include <utility>

#include "compiler/frontend/expand/expansions.h"
#include "compiler/frontend/hlo/converters.h"

namespace tilerun::hlo {

using ir::Attr;
using ir::Opcode;
using ir::Value;
using ir::Values;

namespace {

frontend::BatchNormOptions BatchNormOptionsOf(const SourceOp& op) {
  return {op.fields().feature_index(), Literal::Scalar(ElementType::kF32, op.fields().epsilon())};
}

}  // namespace

Dims PaddingOf(const wire::Instruction::Window& window) {
  Dims padding;
  for (const WindowDimension& dimension : window.dimensions()) {
    padding.insert(padding.end(), {dimension.padding_low(), dimension.padding_high()});
  }
  return padding;
}

Values ConvertConvolution(SourceOp& op) {
  const wire::Instruction& fields = op.fields();
  const wire::Instruction::Convolution& numbers = fields.convolution();
  const auto& window = fields.window().dimensions();
  const Dims kernel_spatial = ToDims(numbers.kernel_spatial());
  Require(op.operand_count() == 2, "it needs two operands");
  Value* kernel = frontend::ReverseWindows(op.builder(), op.operand(1), kernel_spatial,
                                           Column(window, &WindowDimension::is_reversed));
  return op.Create(Opcode::kConvolution, {op.operand(0), kernel},
                   {{Attr::kBatchGroupCount, std::max<int64_t>(fields.batch_group_count(), 1)},
                    {Attr::kFeatureGroupCount, std::max<int64_t>(fields.feature_group_count(), 1)},
                    {Attr::kInputBatchDimension, numbers.input_batch()},
                    {Attr::kInputFeatureDimension, numbers.input_feature()},
                    {Attr::kInputSpatialDimensions, ToDims(numbers.input_spatial())},
                    {Attr::kKernelInputFeatureDimension, numbers.kernel_input_feature()},
                    {Attr::kKernelOutputFeatureDimension, numbers.kernel_output_feature()},
                    {Attr::kKernelSpatialDimensions, kernel_spatial},
                    {Attr::kOutputBatchDimension, numbers.output_batch()},
                    {Attr::kOutputFeatureDimension, numbers.output_feature()},
                    {Attr::kOutputSpatialDimensions, ToDims(numbers.output_spatial())},
                    {Attr::kLhsDilation, Column(window, &WindowDimension::base_dilation)},
                    {Attr::kRhsDilation, Column(window, &WindowDimension::window_dilation)},
                    {Attr::kPadding, PaddingOf(fields.window())},
                    {Attr::kWindowStrides, Column(window, &WindowDimension::stride)}});
}

Values ConvertDot(SourceOp& op) {
  const wire::Instruction::Dot& numbers = op.fields().dot();
  return op.Create(Opcode::kDotGeneral, op.operands(),
                   {{Attr::kLhsBatchingDimensions, ToDims(numbers.lhs_batch())},
                    {Attr::kRhsBatchingDimensions, ToDims(numbers.rhs_batch())},
                    {Attr::kLhsContractingDimensions, ToDims(numbers.lhs_contracting())},
                    {Attr::kRhsContractingDimensions, ToDims(numbers.rhs_contracting())}});
}

Values ConvertGather(SourceOp& op) {
  if (op.operand(0)->shape.element_count() == 0) return {op.builder().Splat(op.result_shape(), 0)};
  const wire::Instruction::Indexing& numbers = op.fields().gather();
  return op.Create(Opcode::kGather, op.operands(),
                   {{Attr::kOffsetDims, ToDims(numbers.window_dims())},
                    {Attr::kCollapsedSliceDims, ToDims(numbers.collapsed_dims())},
                    {Attr::kStartIndexMap, ToDims(numbers.index_map())},
                    {Attr::kIndexVectorDim, numbers.index_vector_dim()},
                    {Attr::kOperandBatchingDims, ToDims(numbers.operand_batching_dims())},
                    {Attr::kStartIndicesBatchingDims, ToDims(numbers.indices_batching_dims())},
                    {Attr::kSliceSizes, ToDims(op.fields().gather_slice_sizes())}});
}

Values TopK(SourceOp& op, bool largest) {
  const Shape& result = op.result_shape();
  Require(result.rank() > 0, "the top k of a scalar are not defined");
  const auto in_order = [&](Value* x) {
    return largest ? x
                   : op.builder().Unary(IsFloat(result.type) ? Opcode::kNegate : Opcode::kNot, x);
  };
  Values top =
      op.Create(Opcode::kTopK, {in_order(op.operand(0))}, {{Attr::kK, result.dims.back()}});
  top[0] = in_order(top[0]);
  return top;
}

Values ConvertTopK(SourceOp& op) { return TopK(op, op.fields().largest()); }

Values ConvertCholesky(SourceOp& op) {
  return op.Create(Opcode::kCholesky, op.operands(),
                   {{Attr::kLower, int64_t{op.fields().cholesky().lower()}}});
}

// Here and in an FFT, HLO's enums have the IR's numbers.
Values ConvertTriangularSolve(SourceOp& op) {
  const wire::Instruction::TriangularSolve& options = op.fields().triangular_solve();
  return op.Create(Opcode::kTriangularSolve, op.operands(),
                   {{Attr::kLeftSide, int64_t{options.left_side()}},
                    {Attr::kLower, int64_t{options.lower()}},
                    {Attr::kTransposeA, int64_t{options.transpose_a()}},
                    {Attr::kUnitDiagonal, int64_t{options.unit_diagonal()}}});
}

Values ConvertFft(SourceOp& op) {
  return op.Create(Opcode::kFft, op.operands(),
                   {{Attr::kFftLength, ToDims(op.fields().fft_length())},
                    {Attr::kFftType, int64_t{op.fields().fft_type()}}});
}

Values ConvertBatchNormGrad(SourceOp& op) {
  return frontend::BatchNormGrad(op.builder(), op.operands(), BatchNormOptionsOf(op));
}

Values ConvertBatchNormInference(SourceOp& op) {
  return frontend::BatchNormInference(op.builder(), op.operands(), BatchNormOptionsOf(op));
}

Values ConvertBatchNormTraining(SourceOp& op) {
  return frontend::BatchNormTraining(op.builder(), op.operands(), BatchNormOptionsOf(op));
}

Values ConvertRng(SourceOp& op) {
  return {frontend::RandomSample(op.builder(), op.fields().distribution(), op.operand(0),
                                 op.operand(1), op.result_shape())};
}

Values ConvertRngBitGenerator(SourceOp& op) {
  return frontend::RandomBits(op.builder(), op.fields().rng_algorithm(), op.operand(0),
                              op.result_shapes());
}

}  // namespace tilerun::hlo
