// The regularised incomplete beta function I(a, b, x). Below, y is 1 - x, and `lambda` is
// a y - b x, which is 0 at the mean.
#pragma once

#include "compiler/special/density.h"

namespace tilerun::special {

// x^a y^b / beta(a, b), times (a + b) / (a b). It is a ratio of three densities, at any scale.
template <typename N>
N BetaDensity(N a, N b, Wide<N> x, Wide<N> y, Wide<N> lambda) {
  const Wide<N> scale = Select(a + b < 1, Widen(N{1}), Widen(a) + Widen(b));
  const Density<N> first = DensityOf(a, scale * x, -lambda);
  const Density<N> second = DensityOf(b, scale * y, lambda);
  // NOLINTNEXTLINE(misc-redundant-expression): in generated code, a plain 0 has no lanes.
  const Density<N> both = DensityOf(a + b, scale, Widen(a - a));
  return first.factor * (second.factor / both.factor) *
         ExpOfWide(first.log() + second.log() - both.log());
}

// I over BetaDensity, by DiDonato and Morris's fraction. `lambda` must be at least -1 / 2.
template <typename N>
N BetaFraction(auto wanted, N a, N b, N x, N lambda, double tolerance) {
  const auto terms = [&](N m) {
    const N inverse = 1 / (a + (m + m - 1));
    const N grown = m * ((b - m) * x * inverse);
    const N above = Select(m > 1, a + (m - 1), 1) * inverse * ((a + b + (m - 1)) * x) * grown;
    return std::pair(above, m + grown + (a + m) / (a + (m + m + 1)) * (lambda + 1 + m * (2 - x)));
  };
  return b / (a + b) * ContinuedFraction(wanted, (lambda + 1) / (a + 1), terms, tolerance);
}

// I near the mean, by Lugannani and Rice's formula. Its error falls as min(a, b)^-1.5.
template <typename N>
N BetaByNormal(N a, N b, N lambda) {
  const N spread = Sqrt(1 / a + 1 / b);
  const N skew = 1 / a - 1 / b;
  const N p = -lambda / a;
  const N q = -lambda / b;
  const N w = -lambda * spread * Sqrt(1 - (p - q) * (2.0 / 3) + (p * p - p * q + q * q) * 0.5);
  const N shift = skew * (1.0 / 3 + (p - q) * (1.0 / 6)) - (p * skew + q / b) * 0.25;
  return Erfc(w * -(std::numbers::sqrt2 / 2)) * 0.5 +
         Exp(w * w * -0.5) * kInverseRootOfTwoPi * (shift / spread);
}

// Terms below `tolerance` times their sum are dropped.
template <typename N>
N IncompleteBeta(N a, N b, N x, double tolerance) {
  constexpr double kHugeShape = 0x1p30;  // The fraction would take thousands of steps.

  const auto all_at_zero = Equal(a, 0) | Equal(b, kInfinity);
  const auto all_at_one = Equal(b, 0) | Equal(a, kInfinity);
  const auto defined = (a >= 0) & (b >= 0) & (x >= 0) & !(x > 1) & !(all_at_zero & all_at_one);
  const auto ordinary = defined & !all_at_zero & !all_at_one & (x > 0) & (x < 1);
  N result = Select(defined, Select(Equal(x, 1) | (all_at_zero & (x > 0)), 1, 0), kNan);
  // Two such shapes would overflow their sum, and are far beyond the last place of x.
  const N shrink = Select((a > 0x1p900) & (b > 0x1p900), 0.25, 1);
  a = Select(ordinary, a * shrink, 1);
  b = Select(ordinary, b * shrink, 1);
  x = Select(ordinary, x, 0.5);

  const Wide<N> y = Widen(N{1}) - Widen(x);
  const Wide<N> wide_lambda = Tidied(Widen(a) * y - Widen(b) * Widen(x));
  const N lambda = Rounded(wide_lambda);
  const auto normal =
      ordinary & (a > kHugeShape) & (b > kHugeShape) & (Abs(lambda) * Sqrt(1 / a + 1 / b) < 8);
  result = WithRareLanes(result, normal, [&] { return BetaByNormal(a, b, lambda); });

  const auto by_fraction = ordinary & !normal;
  const auto mirrored = lambda < x - 0.5;  // I(a, b, x) = 1 - I(b, a, y)
  const N density = BetaDensity(a, b, Widen(x), y, wide_lambda);
  const auto is_needed = by_fraction & (density > 0);
  const N fraction =
      BetaFraction(is_needed, Select(mirrored, b, a), Select(mirrored, a, b),
                   Select(mirrored, 1 - x, x), Select(mirrored, -lambda, lambda), tolerance);
  const N tail = Select(is_needed, density * fraction, 0);
  const N bounded = Select(tail > 1, 1, tail);
  return Select(by_fraction, Select(mirrored, 1 - bounded, bounded), result);
}

}  // namespace tilerun::special
