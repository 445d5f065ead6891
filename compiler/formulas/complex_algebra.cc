// Moduli, quotients and roots.

#include "compiler/formulas/complex.h"
#include "compiler/ir/constants.h"

namespace tilerun::formulas {
namespace {

using enum ElementType;

// z is `unit` times `parts`, whose squares neither overflow nor both vanish.
struct Scaled {
  explicit Scaled(Complex z)
      : unit(UnitOf(z)),
        inverse(InverseOfPower(unit)),
        parts(z * inverse),
        modulus(Select(IsInfinite(z), kInfinity, Sqrt(Norm(parts)))) {}

  Real unit;
  Real inverse;
  Complex parts;
  Real modulus;  // Of `parts`.
};

// a b + c d, good to its last places even if the two cancel.
Real SumOfProducts(Real a, Real b, Real c, Real d) {
  const Pair second = ExactProduct(c, d);
  return Fma(a, b, second.high) + Select(IsNan(second.low), -0.0, second.low);
}

// f64 holds the products of f32s exactly, whatever their size.
Complex SingleQuotient(Complex z, Complex w) {
  z = z.As(kF64);
  w = w.As(kF64);
  const Complex above = {Fma(z.re, w.re, z.im * w.im), Fma(z.im, w.re, -(z.re * w.im))};
  return (above * (1.0 / Norm(w))).As(kF32);
}

// As below, for a divisor that is known to be real. Nothing needs scaling.
Complex QuotientByReal(Complex z, Real w) {
  const Real sign = Apply(ir::Opcode::kSign, w);
  return {(z.re * sign + z.im * 0.0) / Abs(w), (z.im * sign - z.re * 0.0) / Abs(w)};
}

Complex DoubleQuotient(Complex z, Complex w) {
  if (ir::SplatNumber(w.im.value) == 0) return QuotientByReal(z, w.re);
  // Scaling z down further than it needs would lose a small part.
  const Real size = UnitOf(z);
  const Real unit = Select(size < 1.0, size, Select(size > 0x1p1000, size.Like(16), 1.0));
  const Real inverse = InverseOfPower(UnitOf(w));
  z = z * InverseOfPower(unit);
  w = w * inverse;

  // A real or imaginary divisor needs no conjugate, and then each part is rounded only once.
  const Mask is_on_axis = Equals(w.re, 0.0) | Equals(w.im, 0.0);
  const Complex turn = Select(
      is_on_axis, Complex{Apply(ir::Opcode::kSign, w.re), Apply(ir::Opcode::kSign, w.im)}, w);
  const Real below = Fma(turn.re, w.re, turn.im * w.im);
  const Complex quotient = {SumOfProducts(z.re, turn.re, z.im, turn.im) / below,
                            SumOfProducts(z.im, turn.re, -z.re, turn.im) / below};
  const Real scale = unit * inverse;
  return quotient * Select(scale > 0x1p1023, 0x1p1023, scale);
}

// What C's Annex G makes of a division by zero, of an infinity or by one. Else NaN.
Complex InfiniteQuotient(Complex z, Complex w) {
  const auto direction = [](Real x) {
    return Select(IsInfinite(x), WithSignOf(x.Like(1), x), 0.0);
  };
  const auto tamed = [&](Complex x) {
    return Select(IsInfinite(x), Complex{direction(x.re), direction(x.im)}, x);
  };
  const Real nan = z.re.Like(kNan);
  const Real size =
      Select(IsInfinite(z), Select(IsInfinite(w), nan, kInfinity), Select(IsInfinite(w), 0.0, nan));
  const Complex below = tamed(w);
  const Complex limit = tamed(z) * Complex{below.re, -below.im} * size;
  return Select(IsZero(w), z * WithSignOf(nan.Like(kInfinity), w.re), limit);
}

Complex RootOf(Complex z, const Scaled& scaled) {
  // The sum of |re| and the modulus may overflow, and its half may vanish.
  const Mask is_large = scaled.unit > 1.0;
  const Real sum = Select(IsInfinite(z), kInfinity, Abs(scaled.parts.re) + scaled.modulus);
  const Real larger = Sqrt(sum * (scaled.unit * Select(is_large, sum.Like(0.125), 2.0))) *
                      Select(is_large, sum.Like(2), 0.5);
  const Real size = Abs(z.im);
  const Real smaller =
      Select(Equals(size, kInfinity) | Equals(larger, 0.0), size, size / (larger + larger));
  const Mask is_left = z.re < 0.0;
  return {Select(is_left, smaller, larger), WithSignOf(Select(is_left, larger, smaller), z.im)};
}

}  // namespace

Real UnitOf(Complex z) {
  const Real x = Abs(z.re);
  const Real y = Abs(z.im);
  return PowerOfTwoBelow(Select(x > y, x, y));
}

Real Abs(Complex z) {
  const Scaled scaled(z);
  return scaled.modulus * scaled.unit;
}

Complex Sign(Complex z) {
  const Scaled scaled(z);
  const Complex sign = {scaled.parts.re / scaled.modulus, scaled.parts.im / scaled.modulus};
  return Select(Equals(scaled.modulus, 0.0), z, sign);
}

Complex Divide(Complex z, Complex w) {
  const Complex quotient = z.re.is_single() ? SingleQuotient(z, w) : DoubleQuotient(z, w);
  return Select(IsNan(quotient.re) & IsNan(quotient.im), InfiniteQuotient(z, w), quotient);
}

Complex Sqrt(Complex z) { return RootOf(z, Scaled(z)); }

// The conjugate of the root, over the modulus.
Complex Rsqrt(Complex z) {
  const Scaled scaled(z);
  const Complex root = RootOf(z, scaled) * scaled.inverse;
  const Mask is_infinite = IsInfinite(z);
  const Real re = Select(Equals(scaled.modulus, 0.0), kInfinity, root.re / scaled.modulus);
  return {Select(is_infinite, 0.0, re),
          -Select(is_infinite, WithSignOf(re.Like(0), z.im), root.im / scaled.modulus)};
}

}  // namespace tilerun::formulas
