// The logarithm of the gamma function, and its derivative. Both are computed with spare digits: in
// f64 for f32, and in pairs for f64. Negative arguments are reflected, and the evaluator takes over
// where the terms of that formula cancel.

#include <numbers>

#include "targets/cpu/codegen/math/cores.h"
#include "targets/cpu/codegen/math/fits.h"
#include "targets/cpu/codegen/math/functions.h"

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

// The two kinds of arithmetic.
struct Widened {
  using Number = Real;
  static constexpr const Fit& kLgammaNear = fits::kWidenedLgammaNear;
  static constexpr const Fit& kLgammaFar = fits::kWidenedLgammaFar;
  static constexpr const Fit& kDigammaNear = fits::kWidenedDigammaNear;
  static constexpr const Fit& kDigammaFar = fits::kWidenedDigammaFar;

  static Real Constant(double high, double /*low*/) { return high; }
  static Real Rounded(Real x) { return x; }
  static Real Tidied(Real x) { return x; }
  static Real Log(Real x) {
    const auto [n, f] = SplitExponent(x);
    return WidenedLog2(n, f) * std::numbers::ln2;
  }
  // For |x| up to 1 / 2.
  static Real SinPi(Real x) {
    const Real r = x * std::numbers::pi;
    return r * Polynomial(fits::kWidenedSine, r * r);
  }
};

struct InPairs {
  using Number = Pair;
  static constexpr const Fit& kLgammaNear = fits::kLgammaNear;
  static constexpr const Fit& kLgammaFar = fits::kLgammaFar;
  static constexpr const Fit& kDigammaNear = fits::kDigammaNear;
  static constexpr const Fit& kDigammaFar = fits::kDigammaFar;

  static Pair Constant(double high, double low) { return {high, low}; }
  static Real Rounded(Pair x) { return x.Rounded(); }
  static Pair Tidied(Pair x) { return Normalized(x); }
  static Pair Log(Pair x) { return LogInPairs(x, fits::kFineLog); }
  static Pair SinPi(Pair x) { return WideSinPi(x); }
};

// lgamma(x) from 2.5 on, given log(x).
template <typename In, typename N = typename In::Number>
N Stirling(Real x, N log) {
  const N inverse = N{1} / N{x};
  const N rest = inverse * Polynomial(In::kLgammaFar, inverse * inverse) +
                 In::Constant(kStirlingHigh, kStirlingLow);
  return (N{x} - N{0.5}) * (log - N{1}) + rest;
}

// Below 2.5, lgamma(x + 1) = lgamma(x) + log(x) leads to the neighbourhood of 2.
template <typename In, typename N = typename In::Number>
N LgammaOfPositive(Real x) {
  const Mask far = x >= 2.5;
  const Mask lowest = x < 0.5;
  const Mask around_two = (x >= 1.5) & !far;
  const N log = In::Log(Select(lowest, (N{x} + N{1}) * N{x}, N{Select(around_two, 1, x)}));

  const N t{x - Select(lowest, 0, Select(around_two, 2, 1))};
  const N near = t * Polynomial(In::kLgammaNear, t) - log;
  return Select(far, Stirling<In>(x, log), near);
}

// Below 3, digamma(x + 1) = digamma(x) + 1 / x leads to the neighbourhood of the root.
template <typename In, typename N = typename In::Number>
N DigammaOfPositive(Real x) {
  const Mask far = x >= 3;
  const Real steps = AtMost(Floor(x), 2) - 1;
  const N t = N{x} + N{-1.5 - steps};
  const N near =
      In::Tidied(t - In::Constant(kRootHigh, kRootLow)) * Polynomial(In::kDigammaNear, t);

  const N inverse = N{1} / N{Select((x >= 2) & !far, x - 1, x)};
  const N square = inverse * inverse;
  const N tail = square * Polynomial(In::kDigammaFar, square);
  return Select(far, In::Log(N{x}) - tail, near) + inverse * N{Select(far, -0.5, steps)};
}

// A reflection's `result`, unless it is too small beside its `term` to be right to the last place.
Real UnlessCancelled(std::string_view symbol, Real x, Real result, Real term) {
  const Mask cancelled = (x < 0) & (Abs(result) * 16 < Abs(term) + 1);
  return WithRareLanes(result, cancelled, [&] { return CallOnEachLane(symbol, {x}); });
}

template <typename In, typename N = typename In::Number>
Real LgammaIn(Real x) {
  const Real size = Abs(x);
  const N of_size = LgammaOfPositive<In>(size);
  Real result = In::Rounded(of_size);
  result = Select(Equal(x, 0) | ((size > 1) & !(result < kInfinity)), kInfinity, result);
  return WithRareLanes(result, (x < -kNearPole) & (size < kInfinity), [&] {
    const Real fraction = Abs(x - Round(x));
    const N product = N{size} * In::SinPi(N{fraction}) / In::Constant(std::numbers::pi, kPiLow);
    const Real reflected = -In::Rounded(In::Log(product) + of_size);
    return UnlessCancelled(kLgammaSymbol, x, Select(Equal(fraction, 0), kInfinity, reflected),
                           result);
  });
}

template <typename In, typename N = typename In::Number>
Real DigammaIn(Real x) {
  const Real size = Abs(x);
  const N of_size = DigammaOfPositive<In>(size);
  Real result = Select(Equal(x, 0), -kInfinity, Select(x < kInfinity, In::Rounded(of_size), x));
  result = Select(IsNegative(BitsOf(x)), -result, result);
  return WithRareLanes(result, x < -kNearPole, [&] {
    const Real fraction = size - Round(size);
    const N cotangent = In::SinPi(N{0.5} - N{Abs(fraction)}) / In::SinPi(N{fraction});
    const N of_next = of_size + N{1} / N{size};
    const Real reflected =
        In::Rounded(of_next + cotangent * In::Constant(std::numbers::pi, kPiLow));
    return UnlessCancelled(kDigammaSymbol, x, Select(Equal(fraction, 0), kNan, reflected),
                           In::Rounded(of_next));
  });
}

}  // namespace

Pair LgammaOfNext(Real x) {
  const Mask far = x >= 2.5;
  const Mask lowest = x < 0.5;
  const Pair log = WideLog(Select(lowest, OrderedSum(1, x), Pair{Select(x < 1.5, 1, x)}));
  const Pair t{x - Select(lowest, 0, Select(x < 1.5, 1, 2))};
  const Pair near = t * Polynomial(fits::kLgammaNear, t) + Select(lowest, -log, log);
  return Select(far, Stirling<InPairs>(x, log) + log, near);
}

Pair DigammaOfNext(Real x) {
  const Pair next = ExactSum(x, 1);
  return DigammaOfPositive<InPairs>(next.high) + Pair{next.low / (x + 0.5)};
}

Real Lgamma(Real x) {
  return x.is_f32() ? ToF32(CallShared("widened_lgamma", LgammaIn<Widened>, ToF64(x)))
                    : CallShared("lgamma", LgammaIn<InPairs>, x);
}

Real Digamma(Real x) {
  return x.is_f32() ? ToF32(CallShared("widened_digamma", DigammaIn<Widened>, ToF64(x)))
                    : CallShared("digamma", DigammaIn<InPairs>, x);
}

}  // namespace tilerun::codegen::math
