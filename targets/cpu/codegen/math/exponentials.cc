// Exponentials and hyperbolic functions. Each takes n log(2) from its argument, for a whole n.

#include <numbers>

#include "targets/cpu/codegen/math/cores.h"
#include "targets/cpu/codegen/math/fits.h"
#include "targets/cpu/codegen/math/functions.h"

namespace tilerun::codegen::math {
namespace {

using std::numbers::log2e;

// Past this, exp(-x) is lost when added to 1.
constexpr double kSaturation = 40;

// Just past the point where sinh overflows, and so exp too.
double Overflow(Real x) { return x.is_f32() ? 89.5 : 710.5; }

Real Reduce(Real x, Whole n) { return Fma(n.real, -kLn2Low, Fma(n.real, -kLn2High, x)); }

Pair Reduce(Pair x, Whole n) {
  const Real exact = Fma(n.real, -kLn2High, x.high);
  if (!x.low.is_absent()) return OrderedSum(exact, Fma(n.real, -kLn2Low, x.low));
  return FmaAsPair(n.real, -kLn2Low, exact);
}

// (exp(r) - 1) / r
Real Expm1Ratio(Real r) { return Fma(Polynomial(fits::kExp, r), r, 1); }

// exp(r) - 1. The low part holds the terms from r^3 on.
Pair Expm1OfReduced(Pair r) {
  const Pair leading = FmaAsPair(r.high * 0.5, r.high, r.high);
  const Real lost = Fma(r.low, leading.high, r.low) + leading.low;
  return {leading.high, Fma(r.high * r.high * r.high, Polynomial(fits::kExpm1, r.high), lost)};
}

// 2^n exp(r) - 1. It is computed at half its size, so that only the last step may overflow.
Real ScaledExpm1(Whole n, Pair r) {
  const Pair grown = Expm1OfReduced(r);
  const Real scale = PowerOfTwo(n.integer + -1);
  const Pair sum = OrderedSum(ExactSum(scale, -0.5), Pair{scale * grown.high});
  return (sum.high + Fma(scale, grown.low, sum.low)) * 2;
}

Pair Ln2(Real like) {
  return ConstantPair(like, std::numbers::ln2, kLn2High - std::numbers::ln2 + kLn2Low);
}

// (exp(x) + sign exp(-x)) / 4 times `two`, which is 2 or -2, for x >= 0. With t = sign 4^-n, the
// sum is 2^n ((1 + t) cosh(r) + (1 - t) sinh(r)).
Real SumOfExponentials(Real x, double sign, Real two) {
  x = AtMost(x, Overflow(x));
  const Whole n = RoundProduct(x, log2e);
  const auto [r, lost] = Reduce(Pair{x}, n);
  // An exponent that is out of range sets the sign bit.
  const Real size =
      AtLeast(FromBits(BitsOf(x.Like(1)) - (n.integer << (x.mantissa_bits() + 1))), 0);
  const Real larger = 1 + size;
  const Real smaller = 2 - larger;
  const Real t_lost = sign > 0 ? size - (larger - 1) : (larger - 1) - size;
  const Real even = sign > 0 ? larger : smaller;
  const Real odd = sign > 0 ? smaller : larger;

  const Real square = r * r;
  const Pair leading = FmaAsPair(odd, r, even);
  Real rest = Fma(lost, Fma(even, r, odd), Fma(-t_lost, r, t_lost)) + leading.low;
  const Real higher = Fma(odd * r, Polynomial(fits::kSinh, square),
                          even * square * Polynomial(fits::kCosh, square));
  rest = Fma(even * 0.5, square, Fma(square, higher, rest));
  return (leading.high + rest) * two * PowerOfTwo(n.integer + -2);
}

}  // namespace

Real ExpOfReduced(Real r) { return Fma(Expm1Ratio(r), r, 1); }

Exponential ExpInPairs(Pair x) {
  const Whole n = RoundProduct(x.high, log2e);
  return {n.integer, OrderedSum(Pair{1}, Expm1OfReduced(Reduce(x, n)))};
}

Real ExpOfTidy(Pair x) {
  constexpr double kOutOfRange = 711;
  const auto [exponent, mantissa] = ExpInPairs(
      {Clamp(x.high, -kOutOfRange, kOutOfRange), Select(Abs(x.high) < kOutOfRange, x.low, 0)});
  return Scale(mantissa.Rounded(), exponent);
}

Real ExpOfWide(Pair x) {
  const Pair sum = Tidied(x);
  return ExpOfTidy({Select(Abs(x.high) < kInfinity, sum.high, x.high), sum.low});
}

Real Exp(Real x) {
  x = Clamp(x, -Overflow(x), Overflow(x));
  const Whole n = RoundProduct(x, log2e);
  return Scale(ExpOfReduced(Reduce(x, n)), n.integer);
}

Real Exp2(Real x) {
  x = Clamp(x, -x.exponent_bias() - 1, x.exponent_bias() + 1);
  const Whole n = RoundProduct(x, 1);
  const Real r = x - n.real;
  const Pair ln2 = Ln2(x);
  const Pair leading = FmaAsPair(r, ln2.high, 1);
  const Real rest = Fma(r, Fma(r, Polynomial(fits::kExp2, r), ln2.low), leading.low);
  return Scale(leading.high + rest, n.integer);
}

Real Expm1(Real x) {
  const Real clamped = Clamp(x, -kSaturation, Overflow(x) - 0.5);
  const Whole n = RoundProduct(clamped, log2e);
  return Select(IsTiny(x), x, ScaledExpm1(n, Reduce(Pair{clamped}, n)));
}

Real Exp2m1(Real x) {
  const Real result = WithTinyScaled(x, [](Real scaled) {
    const Real clamped = Clamp(scaled, -kSaturation * log2e, scaled.exponent_bias() + 1);
    const Whole n = RoundProduct(clamped, 1);
    return ScaledExpm1(n, Pair{clamped - n.real} * Ln2(scaled));
  });
  return CopySign(result, x);
}

// 2^n / (2^n + exp(r)), where -x = r - n log(2). The divisor is rounded once.
Real Logistic(Real x) {
  x = Clamp(x, -x.exponent_bias() * std::numbers::ln2, kSaturation);
  const Whole n = RoundProduct(x, log2e);
  const Real r = -Reduce(x, n);
  const Real scale = PowerOfTwo(n.integer);
  const Pair leading = OrderedSum(1, scale);
  return scale / (leading.high + Fma(Expm1Ratio(r), r, leading.low));
}

Real Sinh(Real x) { return SumOfExponentials(Abs(x), -1, CopySign(2, x)); }

Real Cosh(Real x) { return SumOfExponentials(Abs(x), 1, 2); }

Real Tanh(Real x) {
  const Real twice = AtMost(Abs(x) * 2, kSaturation);
  const Whole n = RoundProduct(twice, log2e);
  const Real r = Reduce(twice, n);
  const Real scale = PowerOfTwo(n.integer);
  const Real grown = Fma(scale, Fma(Polynomial(fits::kExp, r), r * r, r), scale - 1);
  return CopySign(grown / (grown + 2), x);
}

}  // namespace tilerun::codegen::math
