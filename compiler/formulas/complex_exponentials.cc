// Exponentials, powers, and the circular and hyperbolic functions.

#include <cmath>
#include <numbers>

#include "compiler/formulas/complex.h"

namespace tilerun::formulas {
namespace {

using enum ElementType;
using enum ir::Opcode;

constexpr double kLn2Low = 0x1.abc9e3b39803fp-56;  // What f64 loses of ln 2.
// Whole exponents with this many bits are multiplied out.
constexpr int kExponentBits = 5;

// Just short of where e^x overflows. The type holds e to this power almost exactly.
double LargestExponent(Real x) { return x.is_single() ? 87.75 : 709.5; }

Complex Direction(Real angle) { return {Apply(kCosine, angle), Apply(kSine, angle)}; }

// Unlike the product, this is zero for a zero `exact` and an infinite or NaN `factor`.
Real TimesKeepingZero(Real exact, Real factor) {
  const Real product = exact * factor;
  return Select(Equals(exact, 0.0) & IsNan(product), exact, product);
}

// kExponential or kExp2 of x, times a direction. It is applied in two steps, since it may overflow
// where a part does not.
Complex Polar(ir::Opcode exponential, Real x, Complex direction) {
  const bool is_binary = exponential == kExp2;
  const double step = is_binary ? (x.is_single() ? 127 : 1023) : LargestExponent(x);
  const Mask is_large = x > step;
  const Complex z = direction * Apply(exponential, Select(is_large, x - step, x)) *
                    Select(is_large, x.Like(is_binary ? std::exp2(step) : std::exp(step)), 1.0);
  return {z.re, Select(Equals(direction.im, 0.0), direction.im, z.im)};
}

// 1 less the cosine of a direction, without cancelling.
Real Versine(Complex direction) {
  const auto [cosine, sine] = direction;
  return Select(cosine > 0.5, sine * sine / (1.0 + cosine), 1.0 - cosine);
}

// sinh x and cosh x are `sinh` and `cosh` times `rest`, which keeps those two from overflowing.
struct Hyperbolic {
  Real sinh;
  Real cosh;
  Real rest;
};

Hyperbolic HyperbolicOf(Real x) {
  const Mask is_large = Abs(x) > LargestExponent(x);
  const Real part = Select(is_large, x * 0.5, x);
  const Real cosh = Apply(kCosh, part);
  return {Apply(kSinh, part), cosh, Select(is_large, cosh + cosh, 1.0)};
}

// By repeated squaring, which is exact where it can be.
Complex WholePower(Complex base, Real count) {
  const Complex one = {count.Like(1), count.Like(0)};
  Complex power = one;
  Real rest = Abs(count);
  for (int bit = 0; bit < kExponentBits; ++bit) {
    const Real half = rest * 0.5;
    rest = Apply(kFloor, half);
    power = Select(rest < half, bit == 0 ? base : power * base, power);
    base = {(base.re - base.im) * (base.re + base.im), base.re * base.im * 2.0};
  }
  const Real norm = Norm(power);
  return Select(count < 0.0, Complex{power.re / norm, -power.im / norm}, power);
}

// The direction of a power, which is exact if it lies on an axis.
Complex DirectionOfPower(Complex log, Complex exponent) {
  const Mask is_real = Equals(exponent.im, 0.0);
  const Complex direction =
      Direction(Fma(exponent.re, log.im, Select(is_real, -0.0, exponent.im * log.re)));
  const Real quarters = log.im / (std::numbers::pi / 2) * exponent.re;
  const Complex axis = {Apply(kRoundNearestEven, direction.re),
                        Apply(kRoundNearestEven, direction.im)};
  return Select(is_real & IsWhole(quarters) & (Abs(quarters) < 0x1p20), axis, direction);
}

// For parts of f64. Unless they have digits to spare, e^(c log r) would lose too many of r^c.
Complex DoublePower(Complex base, Complex exponent, bool has_spare_digits) {
  constexpr double kLargestGrowth = 700;
  const Complex log = Log(base);
  const Complex direction = DirectionOfPower(log, exponent);
  const Real growth = exponent.re * log.re;
  const Real decay = Select(Equals(exponent.im, 0.0), 0.0, exponent.im * log.im);
  Real rest = growth - decay;
  Real factor = rest.Like(1);
  if (!has_spare_digits) {
    const Real modulus = Abs(base);
    const Mask fits =
        (Abs(growth) < kLargestGrowth) & (Abs(decay) < kLargestGrowth) & IsFinite(modulus);
    factor = Apply(kPower, Select(fits, modulus, 1.0), Select(fits, exponent.re, 1.0));
    rest = Select(fits, -decay, rest);
  }
  Complex power = Polar(kExponential, rest, direction * factor);
  power.re = Select(Equals(direction.re, 0.0), 0.0, power.re);
  const Mask is_whole = Equals(exponent.im, 0.0) & IsWhole(exponent.re) &
                        (Abs(exponent.re) < double{1 << kExponentBits}) &
                        (Abs(growth) < kLargestGrowth / 2);
  return Select(is_whole, WholePower(base, exponent.re), power);
}

}  // namespace

Complex Exp(Complex z) { return Polar(kExponential, z.re, Direction(z.im)); }

Complex Exp2(Complex z) {
  const double high = z.im.is_single() ? std::numbers::ln2_v<float> : std::numbers::ln2;
  const Pair angle = ExactProduct(z.im, high);
  // A turn by the rest of the angle, to first order, for as long as that is enough.
  const Real lost = Fma(z.im, std::numbers::ln2 - high + kLn2Low, angle.low);
  const Real turn = Select(Abs(lost) < (lost.is_single() ? 0x1p-12 : 0x1p-26), lost, 0.0);
  const auto [cosine, sine] = Direction(angle.high);
  return Polar(
      kExp2, z.re,
      {Fma(-turn, sine, cosine), Select(Equals(z.im, 0.0), z.im, Fma(turn, cosine, sine))});
}

Complex Expm1(Complex z) {
  const Complex direction = Direction(z.im);
  const Complex exp = Polar(kExponential, z.re, direction);
  const Real near = Fma(Apply(kExponentialMinusOne, z.re), direction.re, -Versine(direction));
  return {Select(Abs(z.re) < 1.0, near, exp.re - 1.0), exp.im};
}

// With w = e^(-|re| - i im), this is 1 / (1 + w) on the right, and the conjugate of w / (1 + w) on
// the left.
Complex Logistic(Complex z) {
  const auto [cosine, sine] = Direction(z.im);
  const Real size = Apply(kExponential, -Abs(z.re));
  const Real size_less_one = Apply(kExponentialMinusOne, -Abs(z.re));
  const Real cosine_plus_one = Versine({-cosine, sine});
  const Complex sum = {Fma(size, cosine_plus_one, -size_less_one), size * sine};
  const Real left = size * Select(size > 0.5, size_less_one + cosine_plus_one, size + cosine);
  return {Select(z.re < 0.0, left, sum.re) / Norm(sum), sum.im / Norm(sum)};
}

Complex Power(Complex base, Complex exponent) {
  const Complex power = DoublePower(base.As(kF64), exponent.As(kF64), base.re.is_single())
                            .As(base.re.value->shape.type);
  const Real zero = base.re.Like(0);
  const Mask is_one = IsZero(exponent) | (Equals(base.re, 1.0) & Equals(base.im, 0.0));
  return Select(is_one, Complex{zero.Like(1), zero},
                Select(IsZero(base) & (exponent.re > 0.0), Complex{zero, zero}, power));
}

Complex Sinh(Complex z) {
  const auto [sinh, cosh, rest] = HyperbolicOf(z.re);
  const auto [cosine, sine] = Direction(z.im);
  return {TimesKeepingZero(sinh, cosine) * rest,
          Select(Equals(sine, 0.0), sine, cosh * sine * rest)};
}

Complex Cosh(Complex z) {
  const auto [sinh, cosh, rest] = HyperbolicOf(z.re);
  const auto [cosine, sine] = Direction(z.im);
  return {cosh * cosine * rest,
          Select(Equals(sine, 0.0), WithSignOf(sine, z.re), TimesKeepingZero(sinh, sine) * rest)};
}

// (sinh re cosh re + i sin im cos im) / (sinh^2 re + cos^2 im), in which nothing cancels.
Complex Tanh(Complex z) {
  constexpr double kSaturation = 20;
  const Real sinh = Apply(kSinh, z.re);
  const auto [cosine, sine] = Direction(z.im);
  const Pair first = ExactProduct(sinh, sinh);
  const Pair second = ExactProduct(cosine, cosine);
  const Pair below = ExactSum(first.high, second.high);
  const Real below_low = below.low + first.low + second.low;
  const Real inverse = 1.0 / below.high;
  // Only the last rounding counts.
  const auto quotient = [&](Real x, Real y) {
    const Pair above = ExactProduct(x, y);
    const Real rough = above.high * inverse;
    const Real rest = Fma(-rough, below_low, Fma(-rough, below.high, above.high) + above.low);
    return Select(IsFinite(rest), Fma(rest, inverse, rough), rough);
  };

  const Mask is_infinite = IsInfinite(z.re);
  const Real re =
      Select(is_infinite | ((Abs(z.re) > kSaturation) & IsFinite(z.im)),
             WithSignOf(sinh.Like(1), z.re), quotient(sinh, Sqrt(Fma(sinh, sinh, 1.0))));
  const Real im =
      Select(is_infinite & ~IsFinite(z.im), WithSignOf(sinh.Like(0), z.im), quotient(sine, cosine));
  return {Select(Equals(z.re, 0.0), z.re, re), Select(Equals(z.im, 0.0), z.im, im)};
}

Complex Sin(Complex z) { return Swapped(Sinh(Swapped(z))); }
Complex Cos(Complex z) { return Cosh({-z.im, z.re}); }

Complex Tan(Complex z) {
  const Complex tan = Swapped(Tanh(Swapped(z)));
  return {tan.re, Select(IsFinite(z.re) | IsInfinite(z.im), tan.im, kNan)};
}

}  // namespace tilerun::formulas
