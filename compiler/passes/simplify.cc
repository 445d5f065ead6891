#include <algorithm>
#include <cmath>

#include "compiler/ir/constants.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/dot.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/rewrite.h"
#include "compiler/passes/passes.h"

namespace tilerun::passes {
namespace {

using ir::Attr;
using ir::Builder;
using ir::Op;
using ir::Opcode;
using ir::ProducerIf;
using ir::Value;

// Each rule returns the value that replaces the op's result, or null.
// JAX checks the bounds of a gather with an `all` over its coordinates, of which there may be one.
Value* ReduceSinglePreds(const Op& op, Builder& b) {
  const Shape& shape = op.shape();
  const std::optional<Opcode> sole = ir::SoleBinaryOp(op.regions[0]);
  if (op.operand_shape(0).type != ElementType::kPred || shape.type != ElementType::kPred ||
      (sole != Opcode::kAnd && sole != Opcode::kOr) ||
      op.operand_shape(0).element_count() != shape.element_count() ||
      ir::SplatInteger(op.operands[1]).value_or(-1) != (sole == Opcode::kAnd ? 1 : 0)) {
    return nullptr;
  }
  return b.Reshape(op.operands[0], shape.dims);
}

Value* ApplyRules(const Op& op, Builder& b);

Value* Simplified(Builder& b, Value* value) {
  Value* better = value->producer != nullptr ? ApplyRules(*value->producer, b) : nullptr;
  return better == nullptr ? value : Simplified(b, better);
}

Dims NonUnitDimensions(const Shape& shape) {
  Dims kept;
  for (int64_t d = 0; d < shape.rank(); ++d) {
    if (shape.dims[d] != 1) kept.push_back(d);
  }
  return kept;
}

Dims Squeezed(const Shape& shape) { return ir::Pick(shape.dims, NonUnitDimensions(shape)); }

const Dims& MappingOf(const Op& broadcast) { return broadcast.Ints(Attr::kBroadcastDimensions); }

// In the end no broadcast has an operand with a dimension of 1, or one that is a broadcast.
Value* Broadcast(const Op& op, Builder& b) {
  Value* x = op.operands[0];
  const Dims kept = NonUnitDimensions(x->shape);
  const Dims mapping = ir::Pick(MappingOf(op), kept);
  // A splat stays a broadcast even if it has one element, so that SplatOf knows it.
  if (ir::SplatOf(x) != nullptr && x->shape.dims.empty())
    return x->shape == op.shape() ? x : nullptr;
  if (Squeezed(x->shape) == Squeezed(op.shape()) && std::ranges::is_sorted(mapping)) {
    return b.Reshape(x, op.shape().dims);
  }
  if (const Op* inner = ProducerIf(x, Opcode::kBroadcastInDim)) {
    return b.Broadcast(inner->operands[0], op.shape().dims,
                       ir::Pick(MappingOf(op), MappingOf(*inner)));
  }
  if (std::ssize(kept) == x->shape.rank()) return nullptr;
  return b.Broadcast(Simplified(b, b.Reshape(x, Squeezed(x->shape))), op.shape().dims, mapping);
}

Value* Reshape(const Op& op, Builder& b) {
  Value* x = op.operands[0];
  if (x->shape == op.shape()) return x;
  if (const Op* inner = ProducerIf(x, Opcode::kReshape)) {
    return b.Reshape(inner->operands[0], op.shape().dims);
  }
  if (ir::SplatOf(x) != nullptr && x->shape.dims.empty()) return b.Broadcast(x, op.shape().dims);
  const Op* broadcast = ProducerIf(x, Opcode::kBroadcastInDim);
  if (broadcast == nullptr || Squeezed(x->shape) != Squeezed(op.shape())) return nullptr;
  const Dims before = NonUnitDimensions(x->shape);
  const Dims after = NonUnitDimensions(op.shape());
  Dims mapping;
  for (const int64_t d : MappingOf(*broadcast)) {
    if (!ir::Contains(before, d)) return nullptr;
    mapping.push_back(after[std::ranges::find(before, d) - before.begin()]);
  }
  return b.Broadcast(broadcast->operands[0], op.shape().dims, mapping);
}

Value* Transpose(const Op& op, Builder& b) {
  Value* x = op.operands[0];
  const Dims& permutation = op.Ints(Attr::kPermutation);
  if (std::ranges::is_sorted(ir::Pick(permutation, NonUnitDimensions(op.shape())))) {
    return b.Reshape(x, op.shape().dims);
  }
  if (const Op* inner = ProducerIf(x, Opcode::kTranspose)) {
    return b.Transpose(inner->operands[0], ir::Pick(inner->Ints(Attr::kPermutation), permutation));
  }
  if (const Op* inner = ProducerIf(x, Opcode::kBroadcastInDim)) {
    return b.Broadcast(inner->operands[0], op.shape().dims,
                       ir::Pick(ir::InversePermutation(permutation), MappingOf(*inner)));
  }
  return nullptr;
}

Value* Slice(const Op& op, Builder& b) {
  Value* x = op.operands[0];
  if (x->shape == op.shape()) return x;
  const Op* inner = ProducerIf(x, Opcode::kSlice);
  if (inner == nullptr || op.shape().element_count() == 0) return nullptr;
  Dims starts;
  Dims limits;
  Dims strides;
  for (int64_t d = 0; d < op.shape().rank(); ++d) {
    const int64_t size = op.shape().dims[d];
    const int64_t step = inner->Ints(Attr::kStrides)[d];
    starts.push_back(inner->Ints(Attr::kStartIndices)[d] + op.Ints(Attr::kStartIndices)[d] * step);
    strides.push_back(size == 1 ? 1 : op.Ints(Attr::kStrides)[d] * step);
    limits.push_back(starts[d] + (size - 1) * strides[d] + 1);
  }
  return b.Slice(inner->operands[0], starts, limits, strides);
}

// Reads a transposed operand where it lies, if that leaves the result's dimensions in order.
Value* Dot(const Op& op, Builder& b) {
  for (const int side : {0, 1}) {
    const Op* transpose = ProducerIf(op.operands[side], Opcode::kTranspose);
    if (transpose == nullptr) continue;
    const Dims& permutation = transpose->Ints(Attr::kPermutation);
    if (!std::ranges::is_sorted(ir::Pick(permutation, ir::SideOf(op, side).free))) continue;
    Op* dot = b.Clone(op, op.operands);
    dot->operands[side] = transpose->operands[0];
    for (const Attr attr : {ir::kDotBatching[side], ir::kDotSummed[side]}) {
      dot->attributes.Set(attr, ir::Pick(permutation, op.Ints(attr)));
    }
    return dot->result();
  }
  return nullptr;
}

Value* Concatenate(const Op& op, Builder& b) {
  ir::Values parts = op.operands;
  std::erase_if(parts, [](const Value* part) { return part->shape.element_count() == 0; });
  if (parts.empty() || (parts.size() == op.operands.size() && parts.size() > 1)) return nullptr;
  return b.Concatenate(parts, op.Int(Attr::kDimension));
}

// If every operand is broadcast alike, or is a broadcast scalar, computes before broadcasting.
Value* ComputeBeforeBroadcast(const Op& op, Builder& b) {
  const Op* widest = nullptr;
  for (const Value* operand : op.operands) {
    const Op* broadcast = ProducerIf(operand, Opcode::kBroadcastInDim);
    if (broadcast == nullptr) return nullptr;
    if (widest == nullptr || MappingOf(*widest).empty()) {
      widest = broadcast;
    } else if (!MappingOf(*broadcast).empty() &&
               (MappingOf(*broadcast) != MappingOf(*widest) ||
                broadcast->operand_shape(0).dims != widest->operand_shape(0).dims)) {
      return nullptr;
    }
  }
  const Dims& dims = widest->operand_shape(0).dims;
  ir::Values operands;
  for (const Value* operand : op.operands) {
    Value* source = operand->producer->operands[0];
    operands.push_back(source->shape.dims.empty() ? b.Broadcast(source, dims) : source);
  }
  Value* small = b.CreateOne(op.opcode, operands, op.shape().WithDims(dims), op.attributes);
  return b.Broadcast(Simplified(b, small), op.shape().dims, MappingOf(*widest));
}

// The other operand, if one of a commutative op's two is this constant.
Value* BesideConstant(const Op& op, double constant) {
  for (const int side : {0, 1}) {
    const std::optional<double> number = ir::SplatNumber(op.operands[side]);
    if (number == constant && std::signbit(*number) == std::signbit(constant)) {
      return op.operands[1 - side];
    }
  }
  return nullptr;
}

// Only a power of two has an exact reciprocal. With any other, 41 * k / 41 might not be k.
Value* DivideByConstant(const Op& op, Builder& b) {
  const std::optional<double> divisor = ir::SplatNumber(op.operands[1]);
  if (divisor == 1) return op.operands[0];
  if (!divisor || !IsFloat(op.shape().type)) return nullptr;
  int exponent = 0;
  if (std::abs(std::frexp(*divisor, &exponent)) != 0.5) return nullptr;
  const bool single = op.shape().type == ElementType::kF32;
  if (!(single ? std::isnormal(static_cast<float>(1 / *divisor)) : std::isnormal(1 / *divisor))) {
    return nullptr;
  }
  return b.Binary(Opcode::kMultiply, op.operands[0], b.Splat(op.shape(), 1 / *divisor));
}

Value* Power(const Op& op, Builder& b) {
  Value* x = op.operands[0];
  const std::optional<double> exponent = ir::SplatNumber(op.operands[1]);
  if (exponent == 1) return x;
  if (exponent == 2) return b.Binary(Opcode::kMultiply, x, x);
  if (!IsFloat(op.shape().type)) return nullptr;
  if (exponent == -1) return b.Binary(Opcode::kDivide, b.Splat(op.shape(), 1), x);
  if (exponent != 0.5) return nullptr;
  // Unlike the root, the power is +0 at -0 and +inf at -inf.
  Value* is_least = b.Compare(ir::Direction::kEq, x, b.Splat(op.shape(), -INFINITY));
  return b.Unary(Opcode::kAbs, b.Select(is_least, x, b.Unary(Opcode::kSqrt, x)));
}

Value* Elementwise(const Op& op, Builder& b) {
  Value* x = op.operands[0];
  const ElementType type = op.shape().type;
  const bool is_pred = type == ElementType::kPred;
  switch (op.opcode) {
    case Opcode::kAdd:
      return BesideConstant(op, IsFloat(type) ? -0.0 : 0.0);
    case Opcode::kMultiply:
      return BesideConstant(op, 1);
    case Opcode::kMaximum:
      return BesideConstant(op, -INFINITY);
    case Opcode::kMinimum:
      return BesideConstant(op, INFINITY);
    case Opcode::kAnd:
      return is_pred ? BesideConstant(op, 1) : nullptr;
    case Opcode::kOr:
      return BesideConstant(op, 0);
    case Opcode::kDivide:
      return DivideByConstant(op, b);
    case Opcode::kPower:
      return Power(op, b);
    case Opcode::kConvert:
      return x->shape.type == type ? x : nullptr;
    case Opcode::kSelect: {
      const std::optional<int64_t> condition = ir::SplatInteger(x);
      if (condition) return op.operands[*condition != 0 ? 1 : 2];
      return op.operands[1] == op.operands[2] ? op.operands[1] : nullptr;
    }
    default:
      return nullptr;
  }
}

// Whether the result's elements all come from the first operand.
bool OnlyPicksElements(Opcode opcode) {
  return opcode == Opcode::kReshape || opcode == Opcode::kSlice || opcode == Opcode::kReverse ||
         opcode == Opcode::kDynamicSlice || opcode == Opcode::kGather;
}

Value* ApplyRules(const Op& op, Builder& b) {
  if (op.results.size() != 1 || op.operands.empty()) return nullptr;
  Value* x = op.operands[0];
  if (ir::IsElementwise(op.opcode)) {
    Value* simpler = Elementwise(op, b);
    return simpler != nullptr ? simpler : ComputeBeforeBroadcast(op, b);
  }
  const Op* broadcast = ProducerIf(x, Opcode::kBroadcastInDim);
  if (OnlyPicksElements(op.opcode) && broadcast != nullptr && MappingOf(*broadcast).empty()) {
    return b.Broadcast(broadcast->operands[0], op.shape().dims);
  }
  switch (op.opcode) {
    case Opcode::kBroadcastInDim:
      return Broadcast(op, b);
    case Opcode::kReshape:
      return Reshape(op, b);
    case Opcode::kTranspose:
      return Transpose(op, b);
    case Opcode::kDotGeneral:
      return Dot(op, b);
    case Opcode::kConcatenate:
      return Concatenate(op, b);
    case Opcode::kSlice:
      return Slice(op, b);
    case Opcode::kReduce:
      return ReduceSinglePreds(op, b);
    case Opcode::kDynamicSlice:
    case Opcode::kBitcastConvert:
      return x->shape == op.shape() ? x : nullptr;
    case Opcode::kDynamicUpdateSlice:
      return op.operand_shape(1) == op.shape() ? op.operands[1] : nullptr;
    default:
      return nullptr;
  }
}

}  // namespace

void Simplify(ir::Block& main) {
  ir::RewriteAll(main, [](Op& op, Builder& b) -> ir::Replacement {
    Value* better = ApplyRules(op, b);
    return better == nullptr ? ir::Replacement() : ir::ReplaceWith(Simplified(b, better));
  });
}

}  // namespace tilerun::passes
