#include <optional>

#include "absl/container/flat_hash_set.h"
#include "compiler/formulas/complex.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/uses.h"
#include "compiler/loops/lower.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using formulas::Complex;
using ir::Builder;
using ir::Direction;
using ir::Op;
using ir::Opcode;
using ir::Value;

using OperandParts = absl::FunctionRef<Complex(size_t)>;

std::optional<Complex> ApplyFormula(const Op& op, OperandParts operand) {
  const auto unary = [&](Complex (*formula)(Complex)) { return formula(operand(0)); };
  const auto binary = [&](Complex (*formula)(Complex, Complex)) {
    const Complex first = operand(0);
    return formula(first, operand(1));
  };
  switch (op.opcode) {
    case Opcode::kAcos:
      return unary(formulas::Acos);
    case Opcode::kAcosh:
      return unary(formulas::Acosh);
    case Opcode::kAdd:
      return binary([](Complex z, Complex w) { return Complex{z.re + w.re, z.im + w.im}; });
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
    case Opcode::kMultiply:
      return binary([](Complex z, Complex w) { return z * w; });
    case Opcode::kNegate:
      return unary([](Complex z) { return Complex{-z.re, -z.im}; });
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
    case Opcode::kSubtract:
      return binary([](Complex z, Complex w) { return Complex{z.re - w.re, z.im - w.im}; });
    case Opcode::kTan:
      return unary(formulas::Tan);
    case Opcode::kTanh:
      return unary(formulas::Tanh);
    default:
      return std::nullopt;
  }
}

// Whether the value is a real array made complex, or a view of one.
bool IsReal(const Value* z) {
  const Op* op = z->producer;
  if (op == nullptr) return false;
  if (op->opcode == Opcode::kComplex) return ir::SplatNumber(op->operands[1]) == 0;
  return ir::KindOf(op->opcode) == ir::OpKind::kView && op->opcode != Opcode::kBitcastConvert &&
         IsReal(op->operands[0]);
}

Value* Pair(Complex z) { return z.re.builder->Binary(Opcode::kComplex, z.re.value, z.im.value); }

class ComplexExpander {
 public:
  explicit ComplexExpander(ir::Block& block) : block_(block), uses_(block) {}

  void Run() {
    ir::RewriteBlock(block_, [&](Op& op, Builder& b) -> ir::Replacement {
      if (op.results.size() != 1) return {};
      if (op.opcode == Opcode::kSelect && IsComplex(op.shape().type) && op.shape().dims.empty())
        return ir::ReplaceWith(Pair(SelectParts(op, b)));
      if (!IsComplex(op.shape().type)) {
        Value* real = RealResult(op, b);
        return real == nullptr ? ir::Replacement() : ir::ReplaceWith(real);
      }
      const std::optional<Complex> parts = ComplexResult(op, b);
      if (!parts) return {};
      Value* z = Pair(*parts);
      const bool reads_once = op.opcode == Opcode::kDotGeneral;  // For both parts.
      if ((uses_.Count(op.result()) > 1 || reads_once) && z->shape.element_count() > 1 &&
          !IsReal(z))
        shared_.insert(z);
      return ir::ReplaceWith(z);
    });
  }

 private:
  Complex PartsOf(Builder& b, Value* z) {
    const Op* op = z->producer;
    const Shape part = z->shape.WithType(RealType(z->shape.type));
    if (ir::ProducerIf(z, Opcode::kComplex) != nullptr && !shared_.contains(z))
      return {{&b, op->operands[0]}, {&b, op->operands[1]}};
    if (ir::ProducerIf(z, Opcode::kConstant) != nullptr && part.dims.empty()) {
      const std::span<const std::byte> bytes = op->literal().bytes();
      return {{&b, b.Constant(Literal::FromBytes(part, bytes.first(bytes.size() / 2)))},
              {&b, b.Constant(Literal::FromBytes(part, bytes.last(bytes.size() / 2)))}};
    }
    if (ir::ProducerIf(z, Opcode::kBroadcastInDim) == nullptr && !IsReal(z))
      return {{&b, b.Unary(Opcode::kReal, z)}, {&b, b.Unary(Opcode::kImag, z)}};
    const auto view = [&](formulas::Real x) -> formulas::Real {
      const Literal* splat = ir::SplatOf(x.value);
      return {&b, splat != nullptr ? b.Broadcast(b.Constant(*splat), part.dims)
                                   : b.CreateOne(op->opcode, {x.value}, part, op->attributes)};
    };
    const Complex viewed = PartsOf(b, op->operands[0]);
    return {view(viewed.re), view(viewed.im)};
  }

  Value* RealResult(const Op& op, Builder& b) {
    if (!ir::IsElementwise(op.opcode) || !IsComplex(op.operand_shape(0).type)) return nullptr;
    const Complex z = PartsOf(b, op.operands[0]);
    if (op.opcode == Opcode::kReal) return z.re.value;
    if (op.opcode == Opcode::kImag) return z.im.value;
    if (op.opcode == Opcode::kAbs) return formulas::Abs(z).value;
    if (op.opcode == Opcode::kConvert && op.shape().type != ElementType::kPred)
      return z.re.As(op.shape().type).value;
    if (op.opcode != Opcode::kCompare) return nullptr;
    const auto direction = static_cast<Direction>(op.Int(ir::Attr::kComparisonDirection));
    if (direction != Direction::kEq && direction != Direction::kNe) return nullptr;
    const Complex w = PartsOf(b, op.operands[1]);
    const formulas::Mask re = Compare(direction, z.re, w.re);
    const formulas::Mask im = Compare(direction, z.im, w.im);
    return (direction == Direction::kEq ? re & im : re | im).value;
  }

  std::optional<Complex> ComplexResult(const Op& op, Builder& b) {
    const Shape part = op.shape().WithType(RealType(op.shape().type));
    const auto real = [&](Value* x) { return Complex{{&b, x}, {&b, b.Splat(part, 0)}}; };
    switch (op.opcode) {
      case Opcode::kIota:
        return real(b.CreateOne(op.opcode, {}, part, op.attributes));
      case Opcode::kConvert:
        if (IsComplex(op.operand_shape(0).type)) return PartsOf(b, op.operands[0]).As(part.type);
        return real(b.Convert(op.operands[0], part.type));
      case Opcode::kDotGeneral:
        return DotWithReal(op, b, part);
      case Opcode::kReduce:
        return ReduceParts(op, b);
      default:
        return ApplyFormula(op, [&](size_t i) { return PartsOf(b, op.operands[i]); });
    }
  }

  // A kernel selects whole complex numbers, but a combiner cannot.
  Complex SelectParts(const Op& op, Builder& b) {
    const Complex on_true = PartsOf(b, op.operands[1]);
    return Select(formulas::Mask{&b, op.operands[0]}, on_true, PartsOf(b, op.operands[2]));
  }

  // Two real products in place of four.
  std::optional<Complex> DotWithReal(const Op& op, Builder& b, const Shape& part) {
    const size_t side = IsReal(op.operands[0]) ? 0 : 1;
    if (!IsReal(op.operands[side]) || !loops::CanLower(op)) return std::nullopt;
    ir::Values operands(2, PartsOf(b, op.operands[side]).re.value);
    const auto dot = [&](formulas::Real x) -> formulas::Real {
      operands[1 - side] = x.value;
      return {&b, b.CreateOne(op.opcode, operands, part, op.attributes)};
    };
    const Complex z = PartsOf(b, op.operands[1 - side]);
    return Complex{dot(z.re), dot(z.im)};
  }

  // A reduction that is no sum becomes one of two real arrays.
  std::optional<Complex> ReduceParts(const Op& op, Builder& b) {
    if (loops::CanLower(op)) return std::nullopt;
    const Shape scalar = {RealType(op.shape().type), {}};
    ir::Block region;
    Builder inner(region, op.location);
    ir::Values pairs;
    for (int i = 0; i < 2; ++i)
      pairs.push_back(
          Pair({{&inner, region.AddArgument(scalar)}, {&inner, region.AddArgument(scalar)}}));
    Value* combined = inner.Inline(op.regions[0], pairs)[0];
    region.results = {inner.Unary(Opcode::kReal, combined), inner.Unary(Opcode::kImag, combined)};
    ComplexExpander(region).Run();

    // Each lane starts from the init, and users expect a product to count it once.
    const Complex init = PartsOf(b, op.operands[1]);
    const bool sets_init_aside =
        ir::SoleBinaryOp(op.regions[0]) == Opcode::kMultiply &&
        (ir::SplatNumber(init.re.value) != 1 || ir::SplatNumber(init.im.value) != 0);
    const Complex start = sets_init_aside ? Complex{init.re.Like(1), init.re.Like(0)} : init;
    const Complex z = PartsOf(b, op.operands[0]);
    const Op* fold = b.Reduce({z.re.value, z.im.value}, {start.re.value, start.im.value},
                              op.Ints(ir::Attr::kDimensions), std::move(region));
    const Complex result = {{&b, fold->result(0)}, {&b, fold->result(1)}};
    if (!sets_init_aside) return result;
    return PartsOf(b, b.Broadcast(op.operands[1], op.shape().dims)) * result;
  }

  ir::Block& block_;
  const ir::Uses uses_;
  // These have several users, or are dear. They stay whole, so that one kernel computes both parts,
  // and stores them once.
  absl::flat_hash_set<const Value*> shared_;
};

}  // namespace

void ExpandComplex(ir::Block& main) {
  ir::ForEachArrayBlock(main, [](ir::Block& block) { ComplexExpander(block).Run(); });
}

}  // namespace tilerun::cpu
