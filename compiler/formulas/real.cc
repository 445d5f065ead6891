#include "compiler/formulas/real.h"

#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>

#include "compiler/ir/constants.h"

namespace tilerun::formulas {
namespace {

using ir::Opcode;
using ir::Value;

Real AsArray(Operand x, Real like) {
  const auto* array = std::get_if<Real>(&x);
  return array != nullptr ? *array : like.Like(std::get<double>(x));
}

std::pair<Real, Real> AsArrays(Operand x, Operand y) {
  const Real like = std::get<Real>(std::holds_alternative<Real>(x) ? x : y);
  return {AsArray(x, like), AsArray(y, like)};
}

// The constant that `x` is, unless a kernel would flush it to zero.
std::optional<double> PlainNumber(Real x) {
  const std::optional<double> number = ir::SplatNumber(x.value);
  const bool is_tiny =
      number && *number != 0 && std::abs(*number) < std::numeric_limits<float>::min();
  return is_tiny ? std::nullopt : number;
}

// The bits of floats, as signed integers.
class Bits {
 public:
  explicit Bits(Real x)
      : b_(*x.builder),
        float_type_(x.value->shape.type),
        value_(b_.Bitcast(x.value, x.is_single() ? ElementType::kS32 : ElementType::kS64)) {}

  Bits& Apply(Opcode opcode, Value* other) {
    value_ = b_.Binary(opcode, value_, other);
    return *this;
  }
  Bits& Apply(Opcode opcode, Real other) { return Apply(opcode, Bits(other).value_); }

  Value* value() const { return value_; }
  Real AsReal() const { return {&b_, b_.Bitcast(value_, float_type_)}; }

 private:
  ir::Builder& b_;
  ElementType float_type_;
  Value* value_;
};

int ExponentBias(Real x) { return x.is_single() ? 127 : 1023; }

}  // namespace

Real Real::As(ElementType type) const {
  const std::optional<double> number = PlainNumber(*this);
  return {builder, number && type == ElementType::kF64
                       ? builder->Splat(value->shape.WithType(type), *number)
                       : builder->Convert(value, type)};
}

Real Apply(Opcode opcode, Real x) {
  if (const std::optional<double> number = PlainNumber(x)) {
    if (opcode == Opcode::kAbs) return x.Like(std::abs(*number));
    if (opcode == Opcode::kFloor) return x.Like(std::floor(*number));
  }
  return {x.builder, x.builder->Unary(opcode, x.value)};
}

Real Apply(Opcode opcode, Operand x, Operand y) {
  const auto [first, second] = AsArrays(x, y);
  return {first.builder, first.builder->Binary(opcode, first.value, second.value)};
}

Mask Compare(ir::Direction direction, Operand x, Operand y) {
  const auto [first, second] = AsArrays(x, y);
  const std::optional<double> left = PlainNumber(first);
  const std::optional<double> right = PlainNumber(second);
  if (left && right && direction == ir::Direction::kEq) {
    const Shape shape = first.value->shape.WithType(ElementType::kPred);
    return {first.builder, first.builder->Splat(shape, *left == *right ? 1 : 0)};
  }
  return {first.builder, first.builder->Compare(direction, first.value, second.value)};
}

Real Select(Mask condition, Operand on_true, Operand on_false) {
  const auto [first, second] = AsArrays(on_true, on_false);
  if (const auto known = ir::SplatInteger(condition.value)) return *known != 0 ? first : second;
  return {first.builder, first.builder->Select(condition.value, first.value, second.value)};
}

Real Fma(Real x, Operand y, Operand z) {
  const ir::Values operands = {x.value, AsArray(y, x).value, AsArray(z, x).value};
  return {x.builder, x.builder->CreateOne(Opcode::kFma, operands, x.value->shape)};
}

Mask operator&(Mask x, Mask y) {
  if (const auto known = ir::SplatInteger(x.value)) return *known != 0 ? y : x;
  if (const auto known = ir::SplatInteger(y.value)) return *known != 0 ? x : y;
  return {x.builder, x.builder->Binary(Opcode::kAnd, x.value, y.value)};
}

Mask operator|(Mask x, Mask y) {
  if (const auto known = ir::SplatInteger(x.value)) return *known != 0 ? x : y;
  if (const auto known = ir::SplatInteger(y.value)) return *known != 0 ? y : x;
  return {x.builder, x.builder->Binary(Opcode::kOr, x.value, y.value)};
}

Mask operator~(Mask x) { return {x.builder, x.builder->Unary(Opcode::kNot, x.value)}; }

Real WithSignOf(Real x, Real sign) {
  return Bits(sign).Apply(Opcode::kAnd, x.Like(-0.0)).Apply(Opcode::kXor, x).AsReal();
}

Real PowerOfTwoBelow(Real x) {
  const double largest = std::ldexp(1, ExponentBias(x) - 1);
  const Real power = Bits(x).Apply(Opcode::kAnd, x.Like(kInfinity)).AsReal();
  return Select(power > largest, largest, Select(power < 1 / largest, 1 / largest, power));
}

Real InverseOfPower(Real power_of_two) {
  const Real largest = power_of_two.Like(std::ldexp(1, ExponentBias(power_of_two)));
  return Bits(largest).Apply(Opcode::kSubtract, power_of_two).AsReal();
}

Real ExponentOfPower(Real power_of_two) {
  ir::Builder& b = *power_of_two.builder;
  const ElementType type = power_of_two.value->shape.type;
  Bits bits(power_of_two);
  const int mantissa_bits = power_of_two.is_single() ? 23 : 52;
  bits.Apply(Opcode::kShiftRightLogical, b.IntegerSplat(bits.value()->shape, mantissa_bits));
  // Few CPUs convert vectors of s64.
  const Real biased = {&b, b.Convert(b.Convert(bits.value(), ElementType::kS32), type)};
  return biased - static_cast<double>(ExponentBias(power_of_two));
}

Pair ExactSum(Real x, Real y) {
  const Real sum = x + y;
  const Real taken = sum - x;
  return {sum, (x - (sum - taken)) + (y - taken)};
}

Pair ExactProduct(Real x, Operand y) {
  const Real product = x * y;
  return {product, Fma(x, y, -product)};
}

}  // namespace tilerun::formulas
