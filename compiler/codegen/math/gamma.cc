// The logarithm of the gamma function, and its derivative. Both are computed in f64. Negative
// arguments are reflected, and the evaluator takes over where the terms of that formula cancel.

#include "compiler/codegen/math/cores.h"
#include "compiler/codegen/math/fits.h"
#include "compiler/codegen/math/functions.h"

namespace tilerun::codegen::math {
namespace {

// (log(2 pi) - 1) / 2
constexpr double kStirlingHigh = 0x1.acfe390c97d69p-2;
constexpr double kStirlingLow = 0x1.3494bc9001442p-56;
// The positive root of digamma, less 1.5.
constexpr double kRootHigh = -0x1.3a4f395283812p-5;
constexpr double kRootLow = -0x1.e563779a1f5b1p-60;
// Nearer to 0 than this, lgamma is even and digamma is odd, to the last place.
constexpr double kNearPole = 0x1p-70;

// Below 2.5, lgamma(x + 1) = lgamma(x) + log(x) leads to the neighbourhood of 2.
Pair LgammaOfPositive(Real x) {
  const Mask far = x >= 2.5;
  const Mask lowest = x < 0.5;
  const Mask around_two = (x >= 1.5) & !far;
  const Pair factors = Select(lowest, OrderedSum(1, x) * Pair{x}, Pair{Select(around_two, 1, x)});
  const Pair log = LogInPairs(factors, fits::kFineLog);

  const Pair t = {x - Select(lowest, 0, Select(around_two, 2, 1))};
  const Pair near = t * Polynomial(fits::kLgammaNear, t) - log;

  const Pair inverse = Pair{1} / Pair{x};
  const Pair rest = OrderedSum(Pair{kStirlingHigh, kStirlingLow},
                               inverse * Polynomial(fits::kLgammaFar, inverse * inverse));
  return Select(far, OrderedSum(x, -0.5) * (log + Pair{-1}) + rest, near);
}

// Below 3, digamma(x + 1) = digamma(x) + 1 / x leads to the neighbourhood of the root.
Pair DigammaOfPositive(Real x) {
  const Mask far = x >= 3;
  const Real steps = AtMost(Floor(x), 2) - 1;
  const Pair t = ExactSum(x, -1.5 - steps);
  const Pair near = Normalized(t - Pair{kRootHigh, kRootLow}) * Polynomial(fits::kDigammaNear, t);

  const Pair inverse = Pair{1} / Pair{Select((x >= 2) & !far, x - 1, x)};
  const Pair square = inverse * inverse;
  const Pair tail = square * Polynomial(fits::kDigammaFar, square);
  const Real share = Select(far, -0.5, steps);
  return Select(far, OrderedSum(LogInPairs(Pair{x}, fits::kFineLog), -tail), near) +
         Pair{share * inverse.high, share * inverse.low};
}

// A reflection's `result`, unless it is too small beside its `term` to be right to the last place
// of a T.
template <typename T>
Real UnlessCancelled(std::string_view symbol, Real x, Real result, Real term) {
  const double least_share = sizeof(T) == 4 ? 0x1p-24 : 0x1p-4;
  const Mask cancelled = (x < 0) & (Abs(result) < (Abs(term) + 1) * least_share);
  return WithRareLanes(result, cancelled, [&] { return CallOnEachLane(symbol, {x}); });
}

template <typename T>
Real LgammaFor(Real x) {
  const Real size = Abs(x);
  const Pair of_size = LgammaOfPositive(size);
  Real result = of_size.Rounded();
  result = Select(Equal(x, 0) | ((size > 1) & !(result < kInfinity)), kInfinity, result);
  return WithRareLanes(result, (x < -kNearPole) & (size < kInfinity), [&] {
    const Real fraction = Abs(x - Round(x));
    const Pair product = Pair{size} * SinPi(fraction, 0) / Pi(x);
    const Real reflected = -(LogInPairs(product, fits::kFineLog) + of_size).Rounded();
    return UnlessCancelled<T>(kLgammaSymbol, x, Select(Equal(fraction, 0), kInfinity, reflected),
                              AtMost(result, 1e300));
  });
}

template <typename T>
Real DigammaFor(Real x) {
  const Real size = Abs(x);
  const Pair of_size = DigammaOfPositive(size);
  Real result = Select(Equal(x, 0), -kInfinity, Select(x < kInfinity, of_size.Rounded(), x));
  result = Select(IsNegative(BitsOf(x)), -result, result);
  return WithRareLanes(result, x < -kNearPole, [&] {
    const Real fraction = size - Round(size);
    const Pair cotangent = SinPi(fraction, 1) / SinPi(fraction, 0);
    const Pair of_next = of_size + Pair{1} / Pair{size};
    const Real reflected = (of_next + Pi(x) * cotangent).Rounded();
    return UnlessCancelled<T>(kDigammaSymbol, x, Select(Equal(fraction, 0), kNan, reflected),
                              of_next.high);
  });
}

}  // namespace

Real Lgamma(Real x) {
  return x.is_f32() ? ToF32(CallShared("lgamma_for_f32", LgammaFor<float>, ToF64(x)))
                    : CallShared("lgamma", LgammaFor<double>, x);
}

Real Digamma(Real x) {
  return x.is_f32() ? ToF32(CallShared("digamma_for_f32", DigammaFor<float>, ToF64(x)))
                    : CallShared("digamma", DigammaFor<double>, x);
}

}  // namespace tilerun::codegen::math
