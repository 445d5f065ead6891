#include "targets/cpu/codegen/math/real.h"

#include <llvm/IR/IRBuilder.h>

#include <cmath>
#include <numbers>

#include "targets/cpu/codegen/lanes.h"

namespace tilerun::codegen::math {
namespace {

using llvm::CmpInst;
using llvm::Instruction;
using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

// The one that has a type.
Real Typed(Real x, Real y) { return x.value != nullptr ? x : y; }

Value* ValueOf(Real x, Real like) { return Typed(x, like.Like(x.number)).value; }

Real Binary(Instruction::BinaryOps op, Real x, Real y) {
  const Real like = Typed(x, y);
  return {*like.b, like.b->CreateBinOp(op, ValueOf(x, like), ValueOf(y, like))};
}

Real Unary(Intrinsic::ID id, Real x) { return {*x.b, x.b->CreateUnaryIntrinsic(id, x.value)}; }

Real MultiplyAdd(Intrinsic::ID id, Real x, Real y, Real z) {
  if (x.is_absent() || y.is_absent()) return z;
  if (z.is_absent()) return x * y;
  const Real like = Typed(x, Typed(y, z));
  return {*like.b, like.b->CreateIntrinsic(id, {like.value->getType()},
                                           {ValueOf(x, like), ValueOf(y, like), ValueOf(z, like)})};
}

Real Convert(Real x, llvm::Type* element) {
  return {*x.b, x.b->CreateFPCast(x.value, x.value->getType()->getWithNewType(element))};
}

Mask Compare(CmpInst::Predicate predicate, Real x, Real y) {
  const Real like = Typed(x, y);
  return {like.b->CreateFCmp(predicate, ValueOf(x, like), ValueOf(y, like)), like};
}

template <typename Integers>
Integers Binary(Instruction::BinaryOps op, Integers x, Integers y) {
  return {x.like.b->CreateBinOp(op, x.value, y.value), x.like};
}

Bits Constant(Bits like, int64_t number) {
  return {llvm::ConstantInt::getSigned(like.value->getType(), number), like.like};
}

}  // namespace

bool Real::is_f32() const { return value->getType()->getScalarType()->isFloatTy(); }
int Real::lanes() const { return LaneCount(value); }
Real Real::Like(double constant) const {
  return {*b, llvm::ConstantFP::get(value->getType(), constant)};
}

Real operator-(Real x) {
  return x.value == nullptr ? -x.number : Real(*x.b, x.b->CreateFNeg(x.value));
}

Real operator+(Real x, Real y) {
  if (x.is_absent()) return y;
  return y.is_absent() ? x : Binary(Instruction::FAdd, x, y);
}

Real operator-(Real x, Real y) { return y.is_absent() ? x : Binary(Instruction::FSub, x, y); }

Real operator*(Real x, Real y) {
  return x.is_absent() || y.is_absent() ? 0 : Binary(Instruction::FMul, x, y);
}

Real operator/(Real x, Real y) { return x.is_absent() ? x : Binary(Instruction::FDiv, x, y); }
Real Fma(Real x, Real y, Real z) { return MultiplyAdd(Intrinsic::fmuladd, x, y, z); }
Real ExactFma(Real x, Real y, Real z) { return MultiplyAdd(Intrinsic::fma, x, y, z); }
Real Abs(Real x) { return Unary(Intrinsic::fabs, x); }
Real Sqrt(Real x) { return Unary(Intrinsic::sqrt, x); }
Real Floor(Real x) { return Unary(Intrinsic::floor, x); }
Real Round(Real x) { return Unary(Intrinsic::roundeven, x); }

Real CopySign(Real size, Real sign) {
  return {*sign.b,
          sign.b->CreateBinaryIntrinsic(Intrinsic::copysign, ValueOf(size, sign), sign.value)};
}

Real AtMost(Real x, Real high) { return Select(high < x, high, x); }
Real AtLeast(Real x, Real low) { return Select(low > x, low, x); }
Real ToF32(Real x) { return Convert(x, x.b->getFloatTy()); }
Real ToF64(Real x) { return Convert(x, x.b->getDoubleTy()); }

Mask operator<(Real x, Real y) { return Compare(CmpInst::FCMP_OLT, x, y); }
Mask operator>(Real x, Real y) { return Compare(CmpInst::FCMP_OGT, x, y); }
Mask operator>=(Real x, Real y) { return Compare(CmpInst::FCMP_OGE, x, y); }
Mask Equal(Real x, Real y) { return Compare(CmpInst::FCMP_OEQ, x, y); }
Mask EitherIsNan(Real x, Real y) { return Compare(CmpInst::FCMP_UNO, x, y); }
Mask operator!(Mask x) { return {x.like.b->CreateNot(x.value), x.like}; }
Mask operator&(Mask x, Mask y) { return Binary(Instruction::And, x, y); }
Mask operator|(Mask x, Mask y) { return Binary(Instruction::Or, x, y); }
Mask operator^(Mask x, Mask y) { return Binary(Instruction::Xor, x, y); }

Real Select(Mask condition, Real on_true, Real on_false) {
  if (on_true.value == on_false.value && on_true.number == on_false.number) return on_true;
  const Real like = Typed(on_true, Typed(on_false, condition.like));
  return {*like.b,
          like.b->CreateSelect(condition.value, ValueOf(on_true, like), ValueOf(on_false, like))};
}

Bits BitsOf(Real x) {
  llvm::Type* type = x.value->getType();
  llvm::Type* integers = type->getWithNewType(x.b->getIntNTy(type->getScalarSizeInBits()));
  return {x.b->CreateBitCast(x.value, integers), x};
}

Real FromBits(Bits x) {
  return {*x.like.b, x.like.b->CreateBitCast(x.value, x.like.value->getType())};
}

Bits operator+(Bits x, Bits y) { return Binary(Instruction::Add, x, y); }
Bits operator+(Bits x, int64_t y) { return x + Constant(x, y); }
Bits operator-(Bits x, Bits y) { return Binary(Instruction::Sub, x, y); }
Bits operator-(int64_t x, Bits y) { return Constant(y, x) - y; }
Bits operator&(Bits x, int64_t y) { return Binary(Instruction::And, x, Constant(x, y)); }
Bits operator^(Bits x, Bits y) { return Binary(Instruction::Xor, x, y); }
Bits operator<<(Bits x, int count) { return Binary(Instruction::Shl, x, Constant(x, count)); }
Bits operator>>(Bits x, int count) { return Binary(Instruction::LShr, x, Constant(x, count)); }
Mask IsNegative(Bits x) { return {x.like.b->CreateIsNeg(x.value), x.like}; }

// Adding a large constant leaves the integer in the low bits.
Whole RoundProduct(Real x, double scale) {
  const Real shifter = x.Like(std::ldexp(1.5, x.mantissa_bits()));
  const Real shifted = scale == 1 ? x + shifter : Fma(x, scale, shifter);
  return {shifted - shifter, BitsOf(shifted) - BitsOf(shifter)};
}

Real PowerOfTwo(Bits n) { return FromBits((n + n.like.exponent_bias()) << n.like.mantissa_bits()); }

Real Scale(Real x, Bits n) {
  const Bits both = n + 2 * x.exponent_bias();
  const Bits first = both >> 1;
  return x * FromBits(first << x.mantissa_bits()) * FromBits((both - first) << x.mantissa_bits());
}

Split SplitExponent(Real x) {
  const int width = x.mantissa_bits();
  const Bits least = BitsOf(x.Like(std::numbers::sqrt2 / 2));
  const Bits moved = BitsOf(x) + (BitsOf(x.Like(1)) - least);
  const double shifter = std::ldexp(1, width);
  const Real exponent = FromBits((moved >> width) + BitsOf(x.Like(shifter)));
  const Real mantissa = FromBits((moved & ((int64_t{1} << width) - 1)) + least);
  return {exponent - (shifter + x.exponent_bias()), mantissa - 1};
}

}  // namespace tilerun::codegen::math
