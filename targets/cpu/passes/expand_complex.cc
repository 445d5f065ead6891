#include <optional>

#include "compiler/formulas/complex.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dot.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/threshold.h"
#include "targets/cpu/engines.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using formulas::Complex;
using ir::Builder;
using ir::Direction;
using ir::Op;
using ir::Opcode;
using ir::Value;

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
      !IsGenerated(*real_dot(x.re, y.re)->producer)) {
    return std::nullopt;
  }
  return Product(b, x, y, real_dot);
}

// For kEq and kNe.
Value* Compare(Builder& b, Direction direction, Parts x, Parts y) {
  Value* re = b.Compare(direction, x.re, y.re);
  return b.Binary(direction == Direction::kEq ? Opcode::kAnd : Opcode::kOr, re,
                  b.Compare(direction, x.im, y.im));
}

Complex OperandOf(const Op& op, size_t operand, Builder& b) {
  const Parts parts = PartsOf(b, op.operands[operand]);
  return {{&b, parts.re}, {&b, parts.im}};
}

std::optional<Complex> ApplyFormula(const Op& op, Builder& b) {
  const auto unary = [&](Complex (*formula)(Complex)) { return formula(OperandOf(op, 0, b)); };
  const auto binary = [&](Complex (*formula)(Complex, Complex)) {
    const Complex first = OperandOf(op, 0, b);
    return formula(first, OperandOf(op, 1, b));
  };
  switch (op.opcode) {
    case Opcode::kAcos:
      return unary(formulas::Acos);
    case Opcode::kAcosh:
      return unary(formulas::Acosh);
    case Opcode::kAsin:
      return unary(formulas::Asin);
    case Opcode::kAsinh:
      return unary(formulas::Asinh);
    case Opcode::kAtan:
      return unary(formulas::Atan);
    case Opcode::kAtan2:
      return binary(formulas::Atan2);
    case Opcode::kAtanh:
      return unary(formulas::Atanh);
    case Opcode::kCosh:
      return unary(formulas::Cosh);
    case Opcode::kCosine:
      return unary(formulas::Cos);
    case Opcode::kDivide:
      return binary(formulas::Divide);
    case Opcode::kExp2:
      return unary(formulas::Exp2);
    case Opcode::kExponential:
      return unary(formulas::Exp);
    case Opcode::kExponentialMinusOne:
      return unary(formulas::Expm1);
    case Opcode::kLog:
      return unary(formulas::Log);
    case Opcode::kLog2:
      return unary(formulas::Log2);
    case Opcode::kLogistic:
      return unary(formulas::Logistic);
    case Opcode::kLogPlusOne:
      return unary(formulas::Log1p);
    case Opcode::kPower:
      return binary(formulas::Power);
    case Opcode::kRsqrt:
      return unary(formulas::Rsqrt);
    case Opcode::kSign:
      return unary(formulas::Sign);
    case Opcode::kSine:
      return unary(formulas::Sin);
    case Opcode::kSinh:
      return unary(formulas::Sinh);
    case Opcode::kSqrt:
      return unary(formulas::Sqrt);
    case Opcode::kTan:
      return unary(formulas::Tan);
    case Opcode::kTanh:
      return unary(formulas::Tanh);
    default:
      return std::nullopt;
  }
}

std::optional<Parts> ExpandResult(const Op& op, Builder& b) {
  if (const std::optional<Complex> z = ApplyFormula(op, b)) return Parts{z->re.value, z->im.value};
  Value* x = op.operands[0];
  const ElementType part_type = RealType(op.shape().type);
  switch (op.opcode) {
    case Opcode::kConvert:
      if (IsComplex(x->shape.type)) return OnEachPart(op, b);
      x = b.Convert(x, part_type);
      return Parts{x, b.Splat(x->shape, 0)};
    case Opcode::kDotGeneral:
    case Opcode::kMultiply: {
      const Parts first = PartsOf(b, x);
      const Parts second = PartsOf(b, op.operands[1]);
      if (op.opcode == Opcode::kDotGeneral) return Dot(op, b, first, second);
      return Multiply(b, first, second);
    }
    case Opcode::kReduce:
    case Opcode::kScan:
      if (ir::SoleBinaryOp(op.regions[0]) != Opcode::kAdd) return std::nullopt;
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
  if (op.opcode == Opcode::kAbs) return ir::ReplaceWith(formulas::Abs(OperandOf(op, 0, b)).value);
  if (op.opcode != Opcode::kCompare) return {};
  const auto direction = static_cast<Direction>(op.Int(ir::Attr::kComparisonDirection));
  if (direction != Direction::kEq && direction != Direction::kNe) return {};
  const Parts first = PartsOf(b, op.operands[0]);
  return ir::ReplaceWith(Compare(b, direction, first, PartsOf(b, op.operands[1])));
}

}  // namespace

void ExpandComplex(ir::Block& main) { ir::RewriteArrayOps(main, Expand); }

}  // namespace tilerun::cpu
