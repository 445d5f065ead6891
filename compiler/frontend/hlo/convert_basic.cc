// Tuples, constants, data movement, and the elementwise ops that need little rewriting.

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/frontend/expand/expansions.h"
#include "compiler/frontend/hlo/converters.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/dims.h"

namespace tilerun::hlo {

using ir::Attr;
using ir::Opcode;
using ir::Value;
using ir::Values;

namespace {

// Only set-dimension-size and dynamic-reshape could make an array smaller than its bound.
void RequireFullSize(const Value* size, int64_t bound) {
  if (ir::SplatInteger(size) != bound) {
    Unsupported("bounded dynamic shapes are not supported: a size depends on the data");
  }
}

int64_t SizeOfOnlyDimension(const SourceOp& op) {
  const Shape& shape = op.operand(0)->shape;
  const int64_t dimension = op.only_dimension();
  Require(dimension >= 0 && dimension < shape.rank(), "a dimension is out of range");
  return shape.dims[dimension];
}

Values WithDimensions(SourceOp& op, Opcode opcode, Attr attr) {
  return op.Create(opcode, op.operands(), {{attr, ToDims(op.fields().dimensions())}});
}

// The start indices follow `arrays` other operands. In an older form they are one vector.
Values WithScalarStarts(SourceOp& op, size_t arrays) {
  Values operands = op.operands();
  if (operands.size() != arrays + 1 || operands.back()->shape.rank() != 1) return operands;
  Value* starts = operands.back();
  operands.pop_back();
  const int64_t rank = operands[0]->shape.rank();
  Require(starts->shape.dims[0] == rank, "it needs a start for each dimension");
  for (int64_t i = 0; i < rank; ++i) {
    operands.push_back(op.builder().Reshape(op.builder().SliceInDim(starts, 0, i, i + 1), {}));
  }
  return operands;
}

}  // namespace

Values ConvertDirectly(SourceOp& op) {
  return op.Create(op.instruction().info->opcode, op.operands());
}

Values ConvertFirstOperand(SourceOp& op) { return op.leaves_of(0); }

Values ConvertTuple(SourceOp& op) { return op.operands(); }

Values ConvertGetTupleElement(SourceOp& op) {
  const std::vector<Type::Member>& members = op.producer(0).type.whole.members;
  const int64_t index = op.fields().tuple_index();
  Require(index >= 0 && index < std::ssize(members), "the tuple has no such element");
  const Type::Member& member = members[index];
  const auto leaves = std::span(op.leaves_of(0)).first(member.limit).subspan(member.first);
  return {leaves.begin(), leaves.end()};
}

Values ConvertConstant(SourceOp& op) {
  Values arrays;
  for (const auto& [elements, permutation] : op.instruction().literal) {
    arrays.push_back(op.builder().Transpose(op.builder().Constant(elements), permutation));
  }
  return arrays;
}

Values ConvertIota(SourceOp& op) {
  return {op.builder().Iota(op.result_shape(), op.only_dimension())};
}

// HLO also defines these two on unsigned integers.
Values ConvertAbs(SourceOp& op) {
  return IsUnsigned(op.result_shape().type) ? op.operands()
                                            : op.Create(Opcode::kAbs, op.operands());
}

Values ConvertSign(SourceOp& op) {
  const Shape& shape = op.result_shape();
  if (!IsUnsigned(shape.type)) return op.Create(Opcode::kSign, op.operands());
  return op.Create(Opcode::kMinimum, {op.operand(0), op.builder().IntegerSplat(shape, 1)});
}

Values ConvertClamp(SourceOp& op) {
  return {frontend::Clamp(op.builder(), op.operand(0), op.operand(1), op.operand(2))};
}

Values ConvertCompare(SourceOp& op) {
  constexpr std::array kDirections = {"EQ", "NE", "GE", "GT", "LE", "LT"};  // As ir::Direction.
  const wire::Instruction& fields = op.fields();
  const auto* direction = std::ranges::find(kDirections, fields.comparison_direction());
  Require(direction != kDirections.end(), "the direction is unknown");
  const bool is_total =
      fields.comparison_type() == "TOTALORDER" || fields.comparison_order() == "TOTAL";
  return {op.builder().Compare(static_cast<ir::Direction>(direction - kDirections.begin()),
                               op.operand(0), op.operand(1),
                               is_total && IsFloat(op.operand(0)->shape.type))};
}

Values ConvertConvert(SourceOp& op) {
  return {op.builder().Convert(op.operand(0), op.result_shape().type)};
}

Values ConvertReducePrecision(SourceOp& op) {
  return op.Create(Opcode::kReducePrecision, op.operands(),
                   {{Attr::kExponentBits, int64_t{op.fields().exponent_bits()}},
                    {Attr::kMantissaBits, int64_t{op.fields().mantissa_bits()}}});
}

Values ConvertSelect(SourceOp& op) {
  return {op.builder().Select(op.operand(0), op.operand(1), op.operand(2))};
}

// The only op whose meaning depends on layouts: it keeps the bytes.
Values ConvertBitcast(SourceOp& op) {
  ir::Builder& builder = op.builder();
  Value* x = op.operand(0);
  const Shape& result = op.result_shape();
  const wire::Shape& from = op.producer(0).fields.shape();
  Require(!IsTuple(from) && !IsTuple(op.fields().shape()), "it needs arrays, not tuples");
  if (BitWidth(x->shape.type) != BitWidth(result.type)) {
    Unsupported("element types of different widths are not supported");
  }
  const Dims order = MajorToMinor(op.fields().shape());
  x = builder.Bitcast(builder.Transpose(x, MajorToMinor(from)), result.type);
  x = builder.Reshape(x, ir::Pick(result.dims, order));
  return {builder.Transpose(x, ir::InversePermutation(order))};
}

Values ConvertBroadcast(SourceOp& op) {
  return WithDimensions(op, Opcode::kBroadcastInDim, Attr::kBroadcastDimensions);
}

Values ConvertConcatenate(SourceOp& op) {
  return op.Create(Opcode::kConcatenate, op.operands(), {{Attr::kDimension, op.only_dimension()}});
}

Values ConvertDynamicSlice(SourceOp& op) {
  return op.Create(Opcode::kDynamicSlice, WithScalarStarts(op, 1),
                   {{Attr::kSliceSizes, ToDims(op.fields().dynamic_slice_sizes())}});
}

Values ConvertDynamicUpdateSlice(SourceOp& op) {
  return op.Create(Opcode::kDynamicUpdateSlice, WithScalarStarts(op, 2));
}

Values ConvertPad(SourceOp& op) {
  using Dimension = wire::Instruction::Padding::Dimension;
  const auto& padding = op.fields().padding().dimensions();
  return op.Create(Opcode::kPad, op.operands(),
                   {{Attr::kEdgePaddingLow, Column(padding, &Dimension::low)},
                    {Attr::kEdgePaddingHigh, Column(padding, &Dimension::high)},
                    {Attr::kInteriorPadding, Column(padding, &Dimension::interior)}});
}

Values ConvertReshape(SourceOp& op) {
  return {op.builder().Reshape(op.operand(0), op.result_shape().dims)};
}

Values ConvertReverse(SourceOp& op) {
  return {op.builder().Reverse(op.operand(0), ToDims(op.fields().dimensions()))};
}

Values ConvertSlice(SourceOp& op) {
  using Range = wire::Instruction::Range;
  const auto& ranges = op.fields().ranges();
  return op.Create(Opcode::kSlice, op.operands(),
                   {{Attr::kStartIndices, Column(ranges, &Range::start)},
                    {Attr::kLimitIndices, Column(ranges, &Range::limit)},
                    {Attr::kStrides, Column(ranges, &Range::stride)}});
}

Values ConvertTranspose(SourceOp& op) {
  return WithDimensions(op, Opcode::kTranspose, Attr::kPermutation);
}

Values ConvertGetDimensionSize(SourceOp& op) {
  return {op.builder().IntegerSplat({ElementType::kS32, {}}, SizeOfOnlyDimension(op))};
}

Values ConvertSetDimensionSize(SourceOp& op) {
  RequireFullSize(op.operand(1), SizeOfOnlyDimension(op));
  return {op.operand(0)};
}

Values ConvertDynamicReshape(SourceOp& op) {
  for (size_t next = 1; const int64_t bound : op.result_shape().dims) {
    RequireFullSize(op.operand(next++), bound);
  }
  return ConvertReshape(op);
}

}  // namespace tilerun::hlo
