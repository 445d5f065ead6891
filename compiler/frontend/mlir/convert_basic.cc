// Ops that need little or no rewriting.

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "compiler/frontend/expand/expansions.h"
#include "compiler/frontend/mlir/converters.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {

using ir::Opcode;
using ir::Value;
using ir::Values;

namespace {

bool IsTight(const Attribute::Accuracy& accuracy) {
  constexpr int64_t kUsualUlps = 4;  // No function that takes an accuracy is further off.
  using Mode = Attribute::Accuracy::Mode;
  if (accuracy.mode != Mode::kTolerance) return accuracy.mode == Mode::kHighest;
  return accuracy.ulps < kUsualUlps &&
         accuracy.relative_error < kUsualUlps * std::numeric_limits<float>::epsilon();
}

// A function has one implementation for each type. That for f64 is as good as an f32 can hold.
Values CreateWithAccuracy(SourceOp& op, Opcode opcode) {
  const std::optional<Attribute> accuracy = op.Find("result_accuracy");
  const ElementType type = op.operand(0)->shape.type;
  if (!accuracy || RealType(type) != ElementType::kF32 || !IsTight(accuracy->AsAccuracy())) {
    return CreateLike(op, opcode, op.operands());
  }
  ir::Builder& builder = op.builder();
  Value* wide =
      builder.Convert(op.operand(0), IsComplex(type) ? ElementType::kC128 : ElementType::kF64);
  return {builder.Convert(builder.Unary(opcode, wide), type)};
}

}  // namespace

Values CreateLike(SourceOp& op, Opcode opcode, Values operands, ir::Attributes attributes,
                  std::vector<ir::Block> regions) {
  ir::Op* created =
      op.builder().Create(opcode, std::move(operands), op.result_shapes(), std::move(attributes));
  created->regions = std::move(regions);
  return ResultsOf(*created);
}

Values CreateTopK(SourceOp& op) {
  Require(op.result_shape().rank() > 0, "the top k of a scalar are not defined");
  return CreateLike(op, Opcode::kTopK, {op.operand(0)},
                    {{ir::Attr::kK, op.result_shape().dims.back()}});
}

int64_t DimensionOf(const Shape& shape, const Attribute& attribute) {
  const int64_t dimension = attribute.AsInt();
  Require(dimension >= 0 && dimension < shape.rank(), "a dimension is out of range");
  return dimension;
}

std::optional<Values> CreateMathFunction(SourceOp& op, std::string_view name,
                                         std::string_view prefix) {
  const std::optional<Opcode> opcode = ir::MathFunctionNamed(name, prefix);
  if (!opcode || std::ssize(op.operands()) != ir::ElementwiseFactsOf(*opcode).arity ||
      !IsFloat(RealType(op.operand(0)->shape.type))) {
    return std::nullopt;
  }
  return CreateWithAccuracy(op, *opcode);
}

// This drops the precision and the algorithm of a dot_general. Like XLA:CPU, we always multiply
// at the precision of the operands or better; JAX itself converts them where an algorithm asks.
Values ConvertDirectly(SourceOp& op) {
  return CreateLike(op, op.info().opcode.value(), op.operands(), op.CommonAttributes());
}

Values ConvertIdentity(SourceOp& op) { return op.operands(); }

Values ConvertBroadcast(SourceOp& op) {
  const Dims added = op.Get("broadcast_sizes").AsInts();
  const Shape& shape = op.operand(0)->shape;
  return {op.builder().Broadcast(op.operand(0), ir::Join(added, shape.dims),
                                 ir::Sequence(shape.rank(), std::ssize(added)))};
}

Values ConvertClamp(SourceOp& op) {
  return {Clamp(op.builder(), op.operand(0), op.operand(1), op.operand(2))};
}

Values ConvertCompare(SourceOp& op) {
  constexpr int64_t kTotalOrder = 2;
  const bool total =
      op.Get("compare_type").AsInt() == kTotalOrder && IsFloat(op.operand(0)->shape.type);
  ir::Attributes attributes = op.CommonAttributes();
  attributes.Set(ir::Attr::kTotalOrder, int64_t{total});
  return CreateLike(op, Opcode::kCompare, op.operands(), std::move(attributes));
}

Values ConvertConstant(SourceOp& op) {
  const auto& [shape, elements] = op.GetTensor("value");
  Value* constant = op.builder().Constant(elements);
  return {elements.shape() == shape ? constant : op.builder().Broadcast(constant, shape.dims)};
}

Values ConvertCreateToken(SourceOp& op) { return CreateLike(op, Opcode::kAfterAll, {}); }

Values ConvertGetDimensionSize(SourceOp& op) {
  const Shape& shape = op.operand(0)->shape;
  const int64_t size = shape.dims[DimensionOf(shape, op.Get("dimension"))];
  return {op.builder().IntegerSplat({ElementType::kS32, {}}, size)};
}

Values ConvertGetTupleElement(SourceOp& op) {
  const std::vector<size_t>& sizes = op.operand_type(0).member_sizes;
  const int64_t index = op.Get("index").AsInt();
  Require(index >= 0 && index < std::ssize(sizes), "the tuple has no such element");
  const size_t first = std::accumulate(sizes.begin(), sizes.begin() + index, size_t{0});
  const auto leaves = std::span(op.operands()).subspan(first, sizes[index]);
  return {leaves.begin(), leaves.end()};
}

Values ConvertSelect(SourceOp& op) {
  return {op.builder().Select(op.operand(0), op.operand(1), op.operand(2))};
}

Values ConvertWithAccuracy(SourceOp& op) {
  return CreateWithAccuracy(op, op.info().opcode.value());
}

}  // namespace tilerun::frontend
