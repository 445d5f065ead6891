// The elementwise ops that HLO has and the IR lacks.

#include <cmath>

#include "compiler/frontend/hlo/converters.h"

namespace tilerun::hlo {

using ir::Direction;
using ir::Value;
using ir::Values;
using enum ElementType;
using enum ir::Opcode;

namespace {

// An array on which formulas read as usual. A number stands for an array like it.
class Array {
 public:
  Array(ir::Builder& builder, Value* value) : builder_(&builder), value_(value) {}

  Value* value() const { return value_; }
  ElementType type() const { return value_->shape.type; }

  Array Like(double number) const { return Wrap(builder_->Splat(value_->shape, number)); }
  Array As(ElementType type) const { return Wrap(builder_->Convert(value_, type)); }
  Array Apply(ir::Opcode opcode) const { return Wrap(builder_->Unary(opcode, value_)); }
  Array Apply(ir::Opcode opcode, Array y) const {
    return Wrap(builder_->Binary(opcode, value_, y.value_));
  }
  Array Apply(ir::Opcode opcode, double y) const { return Apply(opcode, Like(y)); }

  Array operator+(auto y) const { return Apply(kAdd, y); }
  Array operator-(auto y) const { return Apply(kSubtract, y); }
  Array operator*(auto y) const { return Apply(kMultiply, y); }
  Array operator<(Array y) const {
    return Wrap(builder_->Compare(Direction::kLt, value_, y.value_));
  }

 private:
  Array Wrap(Value* value) const { return {*builder_, value}; }

  ir::Builder* builder_;
  Value* value_;
};

// The high word of a product of 64 bits by 64, from their halves.
Array HighProduct(Array x, Array y) {
  const auto high = [](Array word) {
    return word.Apply(word.type() == kS64 ? kShiftRightArithmetic : kShiftRightLogical, 32);
  };
  const auto low = [](Array word) { return word.Apply(kAnd, 0xFFFFFFFF); };
  const Array x0 = low(x);
  const Array x1 = high(x);
  const Array y0 = low(y);
  const Array y1 = high(y);
  const Array carry = (x0 * y0).Apply(kShiftRightLogical, 32);
  const Array first = x1 * y0 + carry;
  const Array first_low = low(first);
  const Array second_high = high(x0 * y1 + first_low);
  const Array first_high = high(first);
  return x1 * y1 + first_high + second_high;
}

}  // namespace

Values ConvertMulhi(SourceOp& op) {
  const Array x(op.builder(), op.operand(0));
  const Array y(op.builder(), op.operand(1));
  Require(IsInteger(x.type()) && x.type() == y.type(), "it needs integers of one type");
  if (BitWidth(x.type()) == 64) return {HighProduct(x, y).value()};
  const Array wide = x.As(IsSigned(x.type()) ? kS64 : kU64);
  const Array product = wide * y.As(wide.type());
  return {product.Apply(kShiftRightLogical, BitWidth(x.type())).As(x.type()).value()};
}

// Rounds away from zero if the random bits, as a fraction, are below the part that is dropped.
Values ConvertStochasticConvert(SourceOp& op) {
  const Array given(op.builder(), op.operand(0));
  const Array bits(op.builder(), op.operand(1));
  const ElementType result = op.result_shape().type;
  Require(IsFloat(given.type()) && IsUnsigned(bits.type()), "it needs floats and random bits");
  if (!IsInteger(result)) Unsupported("only conversions to integers are supported");
  const Array x = given.As(kF64);
  const Array a = x.Apply(kAbs);
  const Array whole = a.Apply(kFloor);
  const Array threshold = ((a - whole) * std::ldexp(1, BitWidth(bits.type()))).As(bits.type());
  const Array size = whole + (bits < threshold).As(kF64);
  return {(size * x.Apply(kSign)).As(result).value()};
}

}  // namespace tilerun::hlo
