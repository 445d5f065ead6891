// Sines, cosines and tangents, and the remainder.

#include <cmath>
#include <numbers>

#include "targets/cpu/codegen/math/cores.h"
#include "targets/cpu/codegen/math/fits.h"
#include "targets/cpu/codegen/math/functions.h"

namespace tilerun::codegen::math {
namespace {

using std::numbers::inv_pi;
using std::numbers::pi;

// What pi and kPiLow lack.
constexpr double kPiLowest = -0x1.f1976b7ed8fbcp-109;
// Larger angles need many more digits of pi, and go to the C library.
constexpr double kLargestReducedAngle = 0x1p36;

// x, negated where bit `bit` of `count` is set.
Real NegatedByBit(Real x, Bits count, int bit) {
  return FromBits(BitsOf(x) ^ ((count >> bit) << (x.is_f32() ? 31 : 63)));
}

// sin(x + quarter_turns * pi / 2) for an f32 that has been widened, to 35 bits. One polynomial
// serves half a turn.
Real WidenedSine(Real x, int quarter_turns) {
  const double phase = quarter_turns / 2.0;
  const Whole n =
      quarter_turns == 0 ? RoundProduct(x, inv_pi) : RoundProduct(Fma(x, inv_pi, phase), 1);
  const Real half_turns = n.real - phase;
  const Real r = Fma(half_turns, -kPiLow, ExactFma(half_turns, -pi, x));
  return NegatedByBit(r, n.integer, 0) * Polynomial(fits::kWidenedSine, r * r);
}

// An f64 as quadrant * pi / 2 + rest.
struct Angle {
  Bits quadrant;
  Pair rest;
};

Angle Reduce(Real x) {
  const Whole n = RoundProduct(x, 2 * inv_pi);
  Pair middle = ExactProduct(n.real, -kPiLow / 2);
  middle.low = Fma(n.real, -kPiLowest / 2, middle.low);
  return {n.integer, Pair{ExactFma(n.real, -pi / 2, x)} + middle};
}

Pair Sine(Angle x, int quarter_turns) {
  const Bits quadrant = x.quadrant + quarter_turns;
  const Mask odd = IsNegative(quadrant << 63);
  const Pair factor = Select(odd, Pair{1}, x.rest);
  const Pair series = Polynomial(odd, fits::kCosine, fits::kSine, x.rest * x.rest);
  return Pair{NegatedByBit(factor.high, quadrant, 1), NegatedByBit(factor.low, quadrant, 1)} *
         series;
}

Real Tangent(Angle x) {
  const Pair square = x.rest * x.rest;
  const Pair sine = x.rest * Polynomial(fits::kSine, square);
  const Pair cosine = Polynomial(fits::kCosine, square);
  const Mask odd = IsNegative(x.quadrant << 63);
  return NegatedByBit((Select(odd, cosine, sine) / Select(odd, sine, cosine)).Rounded(), x.quadrant,
                      0);
}

// x as quadrant / 2 + rest, exactly.
struct HalfTurns {
  Bits quadrant;
  Mask odd;
  Real rest;
  Pair square;  // Of the rest.
};

HalfTurns ReduceHalfTurns(Real x) {
  const Real within_turn = Fma(Round(x * 0.5), -2, x);
  const Whole n = RoundProduct(within_turn, 2);
  const Real rest = Fma(n.real, -0.5, within_turn);
  return {n.integer, IsNegative(n.integer << (x.is_f32() ? 31 : 63)), rest,
          ExactProduct(rest, rest)};
}

// sin(pi x + quarter_turns * pi / 2). Its zeros are positive.
Real SineOfHalfTurns(Real x, int quarter_turns) {
  const HalfTurns turns = ReduceHalfTurns(x);
  const Mask odd = quarter_turns == 0 ? turns.odd : !turns.odd;
  const Real factor = NegatedByBit(Select(odd, 1, turns.rest), turns.quadrant + quarter_turns, 1);
  const Pair series = Polynomial(odd, fits::kCosPi, fits::kSinPi, turns.square);
  return ExactFma(factor, series.high, Fma(factor, series.low, x.Like(0)));
}

Real TangentOfHalfTurns(Real x) {
  const auto [quadrant, odd, rest, square] = ReduceHalfTurns(x);
  const Pair sine = Pair{rest} * Polynomial(fits::kSinPi, square);
  const Pair cosine = Polynomial(fits::kCosPi, square);
  const Real ratio = (Select(odd, cosine, sine) / Normalized(Select(odd, sine, cosine))).Rounded();
  return Select(Equal(rest, 0), NegatedByBit(Select(odd, kInfinity, 0), quadrant, 1),
                NegatedByBit(ratio, quadrant, 0));
}

// `result` is the function `name` of x, if that is not too large.
Real WithLargeAngles(std::string_view name, Real x, Real result) {
  return WithRareLanes(result, Abs(x) > kLargestReducedAngle, [&] {
    const Real wide = CallOnEachLane(name, {ToF64(x)});
    return x.is_f32() ? ToF32(wide) : wide;
  });
}

}  // namespace

Pair WideSinPi(Pair x) {
  const Whole n = RoundProduct(x.high, 2);
  return Sine({n.integer, Pair{pi, kPiLow} * Pair{Fma(n.real, -0.5, x.high), x.low}}, 0);
}

Real Sin(Real x) {
  if (x.is_f32()) return WithLargeAngles("sin", x, ToF32(WidenedSine(ToF64(x), 0)));
  return WithLargeAngles("sin", x, Select(IsTiny(x), x, Sine(Reduce(x), 0).Rounded()));
}

Real Cos(Real x) {
  if (x.is_f32()) return WithLargeAngles("cos", x, ToF32(WidenedSine(ToF64(x), 1)));
  return WithLargeAngles("cos", x, Sine(Reduce(x), 1).Rounded());
}

Real Tan(Real x) {
  if (!x.is_f32()) return WithLargeAngles("tan", x, Select(IsTiny(x), x, Tangent(Reduce(x))));
  const Real wide = ToF64(x);
  return WithLargeAngles("tan", x, ToF32(WidenedSine(wide, 0) / WidenedSine(wide, 1)));
}

Real SinPi(Real x) {
  return WithTinyScaled(Abs(x), [](Real size) { return SineOfHalfTurns(size, 0); }) *
         CopySign(1, x);
}

Real CosPi(Real x) { return SineOfHalfTurns(Abs(x), 1); }

Real TanPi(Real x) { return WithTinyScaled(Abs(x), TangentOfHalfTurns) * CopySign(1, x); }

// Exact. The rounded quotient is at most one too large.
Real Remainder(Real x, Real y) {
  const Real divisor = Abs(y);
  const Real quotient = Floor(Abs(x) / divisor);
  const Real rest = ExactFma(-quotient, divisor, Abs(x));
  const Mask easy =
      (quotient < std::ldexp(1, x.mantissa_bits())) & (divisor > 0x1p-60) & (divisor < kInfinity);
  return WithRareLanes(CopySign(Select(rest < 0, rest + divisor, rest), x), !easy,
                       [&] { return CallOnEachLane("fmod", {x, y}); });
}

}  // namespace tilerun::codegen::math
