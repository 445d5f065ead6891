#include <limits>
#include <optional>
#include <utility>

#include "compiler/ir/control_flow.h"
#include "compiler/ir/dot.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/threshold.h"
#include "compiler/kernel/scalar_op.h"
#include "compiler/passes/passes.h"
#include "compiler/plan/engines.h"

namespace tilerun::passes {
namespace {

using ir::Builder;
using ir::Direction;
using ir::Op;
using ir::Opcode;
using ir::Value;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Four real products read their operands twice, which costs more than it saves on longer sums.
constexpr ir::Threshold<int64_t> kLongestExpandedSum(16, /*least=*/4);

struct Parts {
  Value* re;
  Value* im;
};

Parts PartsOf(Builder& b, Value* z) {
  if (const Op* pair = ir::ProducerIf(z, Opcode::kComplex))
    return {pair->operands[0], pair->operands[1]};
  const Op* constant = ir::ProducerIf(z, Opcode::kConstant);
  if (constant == nullptr || !z->shape.dims.empty()) {
    Value* re = b.Unary(Opcode::kReal, z);
    return {re, b.Unary(Opcode::kImag, z)};
  }
  const Shape part = z->shape.WithType(RealType(z->shape.type));
  const std::span<const std::byte> bytes = constant->literal().bytes();
  Value* re = b.Constant(Literal::FromBytes(part, bytes.first(bytes.size() / 2)));
  return {re, b.Constant(Literal::FromBytes(part, bytes.last(bytes.size() / 2)))};
}

// For an op that is linear in its complex operands: applies it to each part.
Parts OnEachPart(const Op& op, Builder& b) {
  ir::Values reals = op.operands;
  ir::Values imaginaries = op.operands;
  for (size_t i = 0; i < op.operands.size(); ++i) {
    if (!IsComplex(op.operand_shape(i).type)) continue;
    const Parts parts = PartsOf(b, op.operands[i]);
    reals[i] = parts.re;
    imaginaries[i] = parts.im;
  }
  const Shape shape = op.shape().WithType(RealType(op.shape().type));
  const auto apply = [&](const ir::Values& operands) {
    Value* part = b.CreateOne(op.opcode, operands, shape, op.attributes);
    if (!op.regions.empty())
      part->producer->regions.push_back(ir::BinaryRegion(Opcode::kAdd, shape.type));
    return part;
  };
  Value* re = apply(reals);
  return {re, apply(imaginaries)};
}

Parts Product(Builder& b, Parts x, Parts y, absl::FunctionRef<Value*(Value*, Value*)> times) {
  const auto sum_of_products = [&](Opcode opcode, Value* p, Value* q, Value* r, Value* s) {
    Value* first = times(p, q);
    return b.Binary(opcode, first, times(r, s));
  };
  Value* re = sum_of_products(Opcode::kSubtract, x.re, y.re, x.im, y.im);
  return {re, sum_of_products(Opcode::kAdd, x.re, y.im, x.im, y.re)};
}

Parts Multiply(Builder& b, Parts x, Parts y) {
  return Product(b, x, y, [&](Value* p, Value* q) { return b.Binary(Opcode::kMultiply, p, q); });
}

std::optional<Parts> Dot(const Op& op, Builder& b, Parts x, Parts y) {
  const auto real_dot = [&](Value* p, Value* q) {
    return b.CreateOne(op.opcode, {p, q}, op.shape().WithType(p->shape.type), op.attributes);
  };
  if (ir::SizesOf(op).inner > kLongestExpandedSum ||
      !plan::IsGenerated(*real_dot(x.re, y.re)->producer)) {
    return std::nullopt;
  }
  return Product(b, x, y, real_dot);
}

Parts Select(Builder& b, Value* condition, Parts on_true, Parts on_false) {
  Value* re = b.Select(condition, on_true.re, on_false.re);
  return {re, b.Select(condition, on_true.im, on_false.im)};
}

Parts Scale(Builder& b, Opcode opcode, Parts z, Value* factor) {
  Value* re = b.Binary(opcode, z.re, factor);
  return {re, b.Binary(opcode, z.im, factor)};
}

// For kEq and kNe.
Value* Compare(Builder& b, Direction direction, Parts x, Parts y) {
  Value* re = b.Compare(direction, x.re, y.re);
  return b.Binary(direction == Direction::kEq ? Opcode::kAnd : Opcode::kOr, re,
                  b.Compare(direction, x.im, y.im));
}

// Smith's method, which squares nothing and so seldom overflows.
Parts FiniteQuotient(Builder& b, Parts x, Parts y) {
  Value* size = b.Unary(Opcode::kAbs, y.re);
  Value* steep = b.Compare(Direction::kLt, size, b.Unary(Opcode::kAbs, y.im));
  const auto turned = [&](Parts z) {  // Dividing both by i makes the real part of y the larger.
    return Select(b, steep, {z.im, b.Unary(Opcode::kNegate, z.re)}, z);
  };
  x = turned(x);
  y = turned(y);
  Value* ratio = b.Binary(Opcode::kDivide, y.im, y.re);
  const auto with_ratio = [&](Opcode opcode, Value* p, Value* q) {
    return b.Binary(opcode, p, b.Binary(Opcode::kMultiply, q, ratio));
  };
  const Parts above = {with_ratio(Opcode::kAdd, x.re, x.im),
                       with_ratio(Opcode::kSubtract, x.im, x.re)};
  return Scale(b, Opcode::kDivide, above, with_ratio(Opcode::kAdd, y.re, y.im));
}

// What C's Annex G makes of a division by zero, of an infinity or by one. Else NaN.
Parts InfiniteQuotient(Builder& b, Parts x, Parts y) {
  const Shape shape = x.re->shape;
  Value* zero = b.Splat(shape, 0);
  Value* infinity = b.Splat(shape, kInfinity);
  Value* nan = b.Splat(shape, std::numeric_limits<double>::quiet_NaN());
  // Whether z is infinite, and then its direction in place of it.
  const auto tamed = [&](Parts z) {
    Value* re = b.Compare(Direction::kEq, b.Unary(Opcode::kAbs, z.re), infinity);
    Value* im = b.Compare(Direction::kEq, b.Unary(Opcode::kAbs, z.im), infinity);
    const Parts direction = {b.Select(re, b.Unary(Opcode::kSign, z.re), zero),
                             b.Select(im, b.Unary(Opcode::kSign, z.im), zero)};
    Value* either = b.Binary(Opcode::kOr, re, im);
    return std::pair(either, Select(b, either, direction, z));
  };
  const auto [x_is_infinite, above] = tamed(x);
  const auto [y_is_infinite, below] = tamed(y);
  Value* of_infinity = b.Select(y_is_infinite, nan, infinity);
  Value* size = b.Select(x_is_infinite, of_infinity, b.Select(y_is_infinite, zero, nan));
  const Parts direction = Multiply(b, above, {below.re, b.Unary(Opcode::kNegate, below.im)});
  const Parts limit = Scale(b, Opcode::kMultiply, direction, size);

  Value* is_negative = b.Compare(Direction::kLt, y.re, zero, /*total_order=*/true);
  const Parts pole =
      Scale(b, Opcode::kMultiply, x, b.Select(is_negative, b.Splat(shape, -kInfinity), infinity));
  return Select(b, Compare(b, Direction::kEq, y, {zero, zero}), pole, limit);
}

Parts Divide(Builder& b, Parts x, Parts y) {
  const Parts quotient = FiniteQuotient(b, x, y);
  Value* re_is_nan = b.Compare(Direction::kNe, quotient.re, quotient.re);
  Value* failed =
      b.Binary(Opcode::kAnd, re_is_nan, b.Compare(Direction::kNe, quotient.im, quotient.im));
  return Select(b, failed, InfiniteQuotient(b, x, y), quotient);
}

// The modulus is applied in two halves, since it may overflow where a part does not.
Parts Exp(Builder& b, Parts z) {
  Value* zero = b.Splat(z.re->shape, 0);
  Value* root =
      b.Unary(Opcode::kExponential, b.Binary(Opcode::kMultiply, z.re, b.Splat(z.re->shape, 0.5)));
  Value* vanishes = b.Compare(Direction::kEq, root, zero);
  const auto part = [&](Opcode opcode) {
    Value* half = b.Binary(Opcode::kMultiply, root, b.Unary(opcode, z.im));
    return b.Select(vanishes, zero, b.Binary(Opcode::kMultiply, half, root));
  };
  Value* re = part(Opcode::kCosine);
  Value* im = part(Opcode::kSine);
  return {re, b.Select(b.Compare(Direction::kEq, z.im, zero), z.im, im)};
}

// (tanh re + i tan im) / (1 + i tanh re tan im), in terms that neither cancel nor overflow.
Parts Tanh(Builder& b, Parts z) {
  const auto number = [&](double value) { return b.Splat(z.re->shape, value); };
  const auto times = [&](Value* x, Value* y) { return b.Binary(Opcode::kMultiply, x, y); };
  const auto over = [&](Value* x, Value* y) { return b.Binary(Opcode::kDivide, x, y); };
  Value* zero = number(0);
  Value* one = number(1);
  Value* size = b.Unary(Opcode::kAbs, z.re);
  Value* tangent = b.Unary(Opcode::kTan, z.im);
  Value* secant2 = b.Binary(Opcode::kAdd, times(tangent, tangent), one);

  // With q = exp(-2 |re|), sech^2 re is 4 q / (1 + q)^2.
  Value* q = b.Unary(Opcode::kExponential, times(size, number(-2)));
  Value* sum = b.Binary(Opcode::kAdd, q, one);
  Value* sech2 = over(times(q, number(4)), times(sum, sum));
  Value* t = b.Unary(Opcode::kTanh, z.re);
  Value* both = times(t, tangent);
  Value* below = b.Binary(Opcode::kAdd, times(both, both), one);
  Value* re = over(times(t, secant2), below);
  Value* im = over(times(tangent, sech2), below);

  Value* is_infinite = b.Compare(Direction::kEq, size, number(kInfinity));
  Value* is_imaginary = b.Compare(Direction::kEq, z.re, zero);
  re = b.Select(b.Binary(Opcode::kOr, is_infinite, is_imaginary), t, re);
  im = b.Select(is_infinite, zero, im);
  return {re, b.Select(b.Compare(Direction::kEq, z.im, zero), z.im, im)};
}

// Scaled by the larger part, so that no square overflows.
Value* Modulus(Builder& b, Parts z) {
  Value* x = b.Unary(Opcode::kAbs, z.re);
  Value* y = b.Unary(Opcode::kAbs, z.im);
  Value* large = b.Binary(Opcode::kMaximum, x, y);
  Value* ratio = b.Binary(Opcode::kDivide, b.Binary(Opcode::kMinimum, x, y), large);
  Value* square = b.Binary(Opcode::kMultiply, ratio, ratio);
  Value* root = b.Unary(Opcode::kSqrt, b.Binary(Opcode::kAdd, square, b.Splat(x->shape, 1)));
  Value* is_zero = b.Compare(Direction::kEq, large, b.Splat(x->shape, 0));
  Value* modulus = b.Select(is_zero, large, b.Binary(Opcode::kMultiply, large, root));
  Value* infinity = b.Splat(x->shape, kInfinity);
  for (Value* size : {x, y})
    modulus = b.Select(b.Compare(Direction::kEq, size, infinity), infinity, modulus);
  return modulus;
}

std::optional<Parts> ExpandResult(const Op& op, Builder& b) {
  Value* x = op.operands[0];
  const ElementType part_type = RealType(op.shape().type);
  switch (op.opcode) {
    case Opcode::kConvert:
      if (IsComplex(x->shape.type)) return OnEachPart(op, b);
      x = b.Convert(x, part_type);
      return Parts{x, b.Splat(x->shape, 0)};
    case Opcode::kDivide:
    case Opcode::kDotGeneral:
    case Opcode::kMultiply: {
      const Parts first = PartsOf(b, x);
      const Parts second = PartsOf(b, op.operands[1]);
      if (op.opcode == Opcode::kDotGeneral) return Dot(op, b, first, second);
      return (op.opcode == Opcode::kDivide ? Divide : Multiply)(b, first, second);
    }
    case Opcode::kExponential:
      return Exp(b, PartsOf(b, x));
    case Opcode::kTanh:
      return Tanh(b, PartsOf(b, x));
    case Opcode::kReduce:
    case Opcode::kScan:
      if (kernel::SoleBinaryOp(op.regions[0]) != Opcode::kAdd) return std::nullopt;
      return OnEachPart(op, b);
    case Opcode::kReshape:  // Of an array in memory, this one is free as it is.
      if (ir::ProducerIf(x, Opcode::kComplex) == nullptr) return std::nullopt;
      return OnEachPart(op, b);
    case Opcode::kAdd:
    case Opcode::kBroadcastInDim:
    case Opcode::kConcatenate:
    case Opcode::kNegate:
    case Opcode::kPad:
    case Opcode::kReverse:
    case Opcode::kSelect:
    case Opcode::kSlice:
    case Opcode::kSubtract:
    case Opcode::kTranspose:
      return OnEachPart(op, b);
    default:
      return std::nullopt;
  }
}

ir::Replacement Expand(Op& op, Builder& b) {
  if (op.results.size() != 1 || op.operands.empty()) return {};
  if (IsComplex(op.shape().type)) {
    const std::optional<Parts> parts = ExpandResult(op, b);
    if (!parts) return {};
    return ir::ReplaceWith(b.Binary(Opcode::kComplex, parts->re, parts->im));
  }
  if (!IsComplex(op.operand_shape(0).type)) return {};
  if (op.opcode == Opcode::kReal) return ir::ReplaceWith(PartsOf(b, op.operands[0]).re);
  if (op.opcode == Opcode::kImag) return ir::ReplaceWith(PartsOf(b, op.operands[0]).im);
  if (op.opcode == Opcode::kAbs) return ir::ReplaceWith(Modulus(b, PartsOf(b, op.operands[0])));
  if (op.opcode != Opcode::kCompare) return {};
  const auto direction = static_cast<Direction>(op.Int(ir::Attr::kComparisonDirection));
  if (direction != Direction::kEq && direction != Direction::kNe) return {};
  const Parts first = PartsOf(b, op.operands[0]);
  return ir::ReplaceWith(Compare(b, direction, first, PartsOf(b, op.operands[1])));
}

}  // namespace

void ExpandComplex(ir::Block& main) { ir::RewriteArrayOps(main, Expand); }

}  // namespace tilerun::passes
