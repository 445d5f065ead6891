// Powers and roots.

#include <cmath>

#include "targets/cpu/codegen/math/cores.h"
#include "targets/cpu/codegen/math/fits.h"
#include "targets/cpu/codegen/math/functions.h"

namespace tilerun::codegen::math {
namespace {

// |x|^y = exp(y log |x|) needs spare bits: f64 has them for f32, and pairs of f64 for f64. In both,
// `log` is taken for what it is at 0, infinity and NaN.
Real PowerInF64(Real size, Real y) {
  const auto [n, fraction] = SplitExponent(size);
  const Real log = WidenedLog2(ToF64(WithLogEdges(size, n)), ToF64(fraction));
  const Real exponent = Clamp(ToF64(y) * log, -200, 200);
  const Whole whole = RoundProduct(exponent, 1);
  return ToF32(Polynomial(fits::kWidenedExp2, exponent - whole.real) * PowerOfTwo(whole.integer));
}

Real PowerInPairs(Real size, Real y) {
  Pair log = LogInPairs(Pair{size}, fits::kFineLog);
  log.high = WithLogEdges(size, log.high);
  return ExpOfTidy(log * Pair{y});
}

Mask IsWhole(Real x) { return Equal(Floor(x), x); }

}  // namespace

Real Pow(Real x, Real y) {
  const Real size = Abs(x);
  Real power = x.is_f32() ? PowerInF64(size, y) : PowerInPairs(size, y);
  power = Select(Equal(size, 1), 1, power);
  const Mask whole = IsWhole(y);
  power = Select(whole & !IsWhole(y * 0.5), CopySign(power, x), power);
  power = Select((x < 0) & (size < kInfinity) & !whole, kNan, power);
  return Select(Equal(y, 0), 1, power);
}

Real Rsqrt(Real x) {
  if (!x.is_f32()) return 1 / Sqrt(x);
  const Real estimate = RoughRsqrt(x);
  // The error is NaN at 0 and at infinity, where any small positive number will do.
  Real error = Fma(x * estimate, -estimate, 1);
  error = Select(error < 0x1p-8, error, 0x1p-8);
  // Three terms of the series for (1 - error)^(-1/2).
  return Fma(estimate * error, Fma(error, 0.375, 0.5), estimate);
}

// |x| = 2^(3 n) m. An estimate of m^(-1/3) gives a root, and Newton's step rounds that.
Real Cbrt(Real x) {
  const Real size = Abs(x);
  const auto [exponent, fraction] = SplitExponent(size);
  const Whole n = RoundProduct(exponent, 1.0 / 3);
  const Real m =
      FromBits(BitsOf(size) - ((n.integer + n.integer + n.integer) << x.mantissa_bits()));

  const Real left = Fma(n.real, -3, exponent);  // -1, 0 or 1.
  const double up = std::cbrt(2.0);
  const Real of_left = Fma(Fma(left, (1 / up + up) / 2 - 1, (1 / up - up) / 2), left, 1);
  Real inverse = Polynomial(fits::kInverseCbrt, fraction) * of_left;
  if (!x.is_f32()) {
    const Real error = Fma(-m * inverse, inverse * inverse, 1);
    inverse = Fma(inverse * error, Fma(error, 2.0 / 9, 1.0 / 3), inverse);
  }
  const Real inverse_square = inverse * inverse;
  Real root = m * inverse_square;
  root = Fma(Residual(Pair{m}, ExactProduct(root, root), root), inverse_square * (1.0 / 3), root);
  return Select((size > 0) & (size < kInfinity), CopySign(root * PowerOfTwo(n.integer), x), x);
}

}  // namespace tilerun::codegen::math
