// The inverses of the trigonometric functions.

#include <numbers>

#include "targets/cpu/codegen/math/cores.h"
#include "targets/cpu/codegen/math/fits.h"
#include "targets/cpu/codegen/math/functions.h"

namespace tilerun::codegen::math {
namespace {

// An eighth of a turn. The leading part has so few bits that its small multiples are exact.
constexpr double kEighthHigh = 0x1.921f8p-1;
constexpr double kEighthLow = 0x1.aa22168c234c5p-20;
// What std::numbers::inv_pi lacks.
constexpr double kInversePiLow = -0x1.6b01ec5417056p-56;

// eighths * pi / 4 + factor * rest, where the first term is 0 or the larger, and `factor` is a
// power of two with a sign.
Real Radians(Real eighths, Real factor, Pair rest) {
  const Pair sum = OrderedSum(eighths * kEighthHigh, factor * rest.high);
  return sum.high + Fma(factor, rest.low, Fma(eighths, kEighthLow, sum.low));
}

// The same over pi.
Real HalfTurns(Real eighths, Real factor, Pair rest) {
  const Pair part = Normalized(rest) * ConstantPair(rest.high, std::numbers::inv_pi, kInversePiLow);
  const Pair sum = OrderedSum(eighths * 0.25, factor * part.high);
  return sum.high + Fma(factor, part.low, sum.low);
}

using Unit = Real (*)(Real eighths, Real factor, Pair rest);

// The arcsine of |x|, or where `folded`, that of sqrt((1 - |x|) / 2), which is acos(|x|) / 2.
struct Arc {
  Mask folded;
  Pair angle;
};

Arc SmallArcsine(Real x) {
  const Real size = Abs(x);
  const Mask folded = size > 0.5;
  const Real square = Select(folded, Fma(size, -0.5, 0.5), x * x);
  const Pair s = Select(folded, Sqrt(Pair{square}), Pair{size});
  return {folded, {s.high, Fma(s.high * square, Polynomial(fits::kAsin, square), s.low)}};
}

Real AsinIn(Unit unit, Real x) {
  const auto [folded, angle] = SmallArcsine(x);
  return CopySign(unit(Select(folded, 2, 0), Select(folded, -2, 1), angle), x);
}

Real AcosIn(Unit unit, Real x) {
  const auto [folded, angle] = SmallArcsine(x);
  const Real sign = CopySign(1, x);
  const Real twice = sign + sign;
  return unit(Select(folded, 2 - twice, 2), Select(folded, twice, -sign), angle);
}

// The angle is some eighths of a turn, and the arctangent of a ratio of at most tan(pi / 8).
Real Atan2In(Unit unit, Real y, Real x) {
  const Mask steep = Abs(y) > Abs(x);
  Real low = Select(steep, Abs(x), Abs(y));
  Real high = Select(steep, Abs(y), Abs(x));
  // Keeps the sum from overflowing, and the low parts from being flushed to zero.
  const Real scale = Select(high > 4, 0.25, 0x1p60);
  const Mask infinite = Equal(high, kInfinity);
  low = Select(infinite, Select(Equal(low, kInfinity), 1, 0), low * scale);
  high = Select(infinite | Equal(high, 0), 1, high * scale);

  const Mask diagonal = low > high * (std::numbers::sqrt2 - 1);
  const Pair t =
      OrderedSum(-Select(diagonal, high, 0), low) / OrderedSum(high, Select(diagonal, low, 0));
  const Mask leftward = IsNegative(BitsOf(x));
  Real eighths = Select(diagonal, 1, 0);
  eighths = Select(steep, 2 - eighths, eighths);
  eighths = Select(leftward, 4 - eighths, eighths);
  const Real angle =
      unit(eighths, Select(steep ^ leftward, -1, 1), t * Polynomial(fits::kAtanInPairs, t * t));
  return Select(EitherIsNan(x, y), kNan, CopySign(angle, y));
}

}  // namespace

Real Asin(Real x) { return AsinIn(Radians, x); }
Real Acos(Real x) { return AcosIn(Radians, x); }
Real Atan2(Real y, Real x) { return Atan2In(Radians, y, x); }

Real Atan(Real x) {
  const Real size = Abs(x);
  const Real t = AtMost(size, 1 / size);
  const Real square = t * t;
  const Real ratio = Polynomial(fits::kAtanAbove, square) / Polynomial(fits::kAtanBelow, square);
  const Real angle = Fma(t * square, ratio, t);
  return CopySign(Select(size > 1, std::numbers::pi / 2 - angle, angle), x);
}

Real AsinPi(Real x) {
  return WithTinyScaled(x, [](Real scaled) { return AsinIn(HalfTurns, scaled); });
}

Real AcosPi(Real x) { return AcosIn(HalfTurns, x); }

Real Atan2Pi(Real y, Real x) {
  return WithTinyScaled(y, (Abs(y) < x * ScaledBelow(x)) & (x < kInfinity),
                        [&](Real scaled) { return Atan2In(HalfTurns, scaled, x); });
}

Real AtanPi(Real x) { return Atan2Pi(x, x.Like(1)); }

}  // namespace tilerun::codegen::math
