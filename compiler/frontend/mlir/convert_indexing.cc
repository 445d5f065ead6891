// Gathers, and the ops that take sizes as operands. Those sizes must be known now.

#include <utility>

#include "compiler/frontend/mlir/converters.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {

using ir::Attr;
using ir::Opcode;
using ir::Value;
using ir::Values;

namespace {

std::optional<Dims> IntegersIfConstant(const Value* value) {
  const int64_t count = value->shape.element_count();
  Require(count <= int64_t{2} * kMaxRank, "a list of sizes is too long");
  const ir::Op* broadcast = ProducerIf(value, Opcode::kBroadcastInDim);
  if (broadcast != nullptr && broadcast->operands.size() == 1) value = broadcast->operands[0];
  const ir::Op* constant = ProducerIf(value, Opcode::kConstant);
  if (constant == nullptr) return std::nullopt;
  Dims integers = IntegersOf(constant->literal());
  if (broadcast == nullptr) return integers;
  return integers.size() == 1 ? std::optional(Dims(count, integers[0])) : std::nullopt;
}

}  // namespace

Dims ConstantIntegers(const Value* value) {
  std::optional<Dims> integers = IntegersIfConstant(value);
  if (!integers) Unsupported("sizes that are not constants are not supported");
  return *std::move(integers);
}

Values ConvertDynamicBroadcast(SourceOp& op) {
  return CreateLike(op, Opcode::kBroadcastInDim, {op.operand(0)}, op.CommonAttributes());
}

Values ConvertDynamicIota(SourceOp& op) {
  return CreateLike(op, Opcode::kIota, {}, op.CommonAttributes());
}

Values ConvertDynamicPad(SourceOp& op) {
  return CreateLike(op, Opcode::kPad, {op.operand(0), op.operand(1)},
                    {{Attr::kEdgePaddingLow, ConstantIntegers(op.operand(2))},
                     {Attr::kEdgePaddingHigh, ConstantIntegers(op.operand(3))},
                     {Attr::kInteriorPadding, ConstantIntegers(op.operand(4))}});
}

Values ConvertDynamicReshape(SourceOp& op) {
  return CreateLike(op, Opcode::kReshape, {op.operand(0)});
}

// The result's shape and the strides fix the extent of the slice, so only its start may vary.
Values ConvertRealDynamicSlice(SourceOp& op) {
  ir::Builder& builder = op.builder();
  const Shape& array = op.operand(0)->shape;
  Value* starts = op.operand(1);
  const Dims strides = ConstantIntegers(op.operand(3));
  Dims extents = op.result_shape().dims;
  Require(starts->shape.dims == Dims{array.rank()} && std::ssize(strides) == array.rank() &&
              extents.size() == strides.size(),
          "it needs a start and a stride for each dimension");
  Values operands = {op.operand(0)};
  for (int64_t d = 0; d < array.rank(); ++d) {
    Require(strides[d] > 0 && extents[d] - 1 <= array.dims[d] / strides[d],
            "a stride is out of range");
    if (extents[d] > 0) extents[d] = (extents[d] - 1) * strides[d] + 1;
    operands.push_back(builder.Reshape(builder.SliceInDim(starts, 0, d, d + 1), {}));
  }
  Value* window = builder.CreateOne(Opcode::kDynamicSlice, std::move(operands),
                                    array.WithDims(extents), {{Attr::kSliceSizes, extents}});
  return {builder.Slice(window, Dims(array.rank(), 0), extents, strides)};
}

// Also a dynamic_gather, whose third operand gives the slice sizes.
Values ConvertGather(SourceOp& op) {
  const Shape& array = op.operand(0)->shape;
  if (array.element_count() == 0) return {op.builder().Splat(op.result_shape(), 0)};
  ir::Attributes attributes = op.CommonAttributes();
  // Version 1 has no batching dimensions.
  for (const Attr attr : {Attr::kOperandBatchingDims, Attr::kStartIndicesBatchingDims}) {
    if (attributes.Find(attr) == nullptr) attributes.Set(attr, Dims());
  }
  if (attributes.Find(Attr::kSliceSizes) == nullptr) {
    attributes.Set(Attr::kSliceSizes, ConstantIntegers(op.operand(2)));
  }
  return CreateLike(op, Opcode::kGather, {op.operand(0), op.operand(1)}, std::move(attributes));
}

// The result has the array's dimensions, with those of the indices in place of `dim`.
Values ConvertTorchIndexSelect(SourceOp& op) {
  const Shape& array = op.operand(0)->shape;
  const int64_t index_rank = op.operand(1)->shape.rank();
  int64_t dim = op.Get("dim").AsInt();
  int64_t batch_dims = op.Get("batch_dims").AsInt();
  if (dim < 0) dim += array.rank();
  if (batch_dims < 0) batch_dims += index_rank;
  Require(0 <= batch_dims && batch_dims <= dim && dim < array.rank() && batch_dims <= index_rank,
          "a dimension is out of range");
  if (array.element_count() == 0) return {op.builder().Splat(op.result_shape(), 0)};
  Dims sizes = array.dims;
  std::fill_n(sizes.begin(), batch_dims, 1);
  sizes[dim] = 1;
  const Dims before = ir::Sequence(dim - batch_dims, batch_dims);
  const Dims after = ir::Sequence(array.rank() - dim - 1, dim + index_rank - batch_dims);
  return CreateLike(op, Opcode::kGather, op.operands(),
                    {{Attr::kOffsetDims, ir::Join(before, after)},
                     {Attr::kCollapsedSliceDims, Dims{dim}},
                     {Attr::kOperandBatchingDims, ir::Sequence(batch_dims)},
                     {Attr::kStartIndicesBatchingDims, ir::Sequence(batch_dims)},
                     {Attr::kStartIndexMap, Dims{dim}},
                     {Attr::kIndexVectorDim, index_rank},
                     {Attr::kSliceSizes, std::move(sizes)}});
}

}  // namespace tilerun::frontend
