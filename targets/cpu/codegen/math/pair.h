// Arithmetic with nearly twice the digits of a type. An infinite `high` comes with a NaN for `low`.
#pragma once

#include "targets/cpu/codegen/math/real.h"

namespace tilerun::codegen::math {

// The sum of its parts. Products and quotients need `low` to be tiny beside `high`.
struct Pair {
  Real high;
  Real low = 0;

  Real Rounded() const { return high + low; }
};

// The constant high + low, in the type of `like`.
inline Pair ConstantPair(Real like, double high, double low) {
  const double kept = like.is_f32() ? static_cast<float>(high) : high;
  return {like.Like(kept), like.Like(high - kept + low)};
}

// Exact, if |x| >= |y| or x is 0.
inline Pair OrderedSum(Real x, Real y) {
  const Real sum = x + y;
  return {sum, (x - sum) + y};
}

inline Pair ExactSum(Real x, Real y) {
  const Real sum = x + y;
  const Real from_y = sum - x;
  return {sum, (x - (sum - from_y)) + (y - from_y)};
}

inline Pair ExactProduct(Real x, Real y) {
  const Real product = x * y;
  return {product, ExactFma(x, y, -product)};
}

// x y + z. The result must be at least z / 2, and z a multiple of its last place.
inline Pair FmaAsPair(Real x, Real y, Real z) {
  const Real sum = ExactFma(x, y, z);
  return {sum, ExactFma(x, y, z - sum)};
}

// The same number, with a tiny `low`.
inline Pair Normalized(Pair x) { return OrderedSum(x.high, x.low); }

// The same, even if `high` has cancelled to less than `low`.
inline Pair Tidied(Pair x) { return ExactSum(x.high, x.low); }

inline Pair Widen(Real x) { return {x}; }
inline Real Rounded(Pair x) { return x.Rounded(); }

inline Pair operator-(Pair x) { return {-x.high, -x.low}; }

inline Pair operator+(Pair x, Pair y) {
  const Pair sum = ExactSum(x.high, y.high);
  return {sum.high, sum.low + (x.low + y.low)};
}

inline Pair operator-(Pair x, Pair y) { return x + -y; }

// Quicker than `+`, if |x| >= |y| or x is 0.
inline Pair OrderedSum(Pair x, Pair y) {
  const Pair sum = OrderedSum(x.high, y.high);
  return {sum.high, sum.low + (x.low + y.low)};
}

inline Pair operator*(Pair x, Pair y) {
  const Pair product = ExactProduct(x.high, y.high);
  return {product.high, Fma(x.high, y.low, Fma(x.low, y.high, product.low))};
}

// What x lacks of `quotient` times y.
inline Real Residual(Pair x, Pair y, Real quotient) {
  return Fma(-quotient, y.low, ExactFma(-quotient, y.high, x.high) + x.low);
}

inline Pair operator/(Pair x, Pair y) {
  const Real quotient = x.high / y.high;
  return {quotient, Residual(x, y, quotient) / y.high};
}

inline Pair Sqrt(Pair x) {
  const Real root = Sqrt(x.high);
  return {root, (ExactFma(-root, root, x.high) + x.low) / AtLeast(root + root, 0x1p-100)};
}

inline Pair Select(Mask condition, Pair on_true, Pair on_false) {
  return {Select(condition, on_true.high, on_false.high),
          Select(condition, on_true.low, on_false.low)};
}

}  // namespace tilerun::codegen::math
