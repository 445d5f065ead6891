// The regularised incomplete gamma functions P(a, x) and Q(a, x) = 1 - P(a, x). Each method finds
// the smaller of the two, and none takes more than about a hundred steps.
#pragma once

#include <cstdint>

#include "compiler/special/density.h"

namespace tilerun::special {

// The Taylor series of 1 / t - 1 / eta in eta, where eta^2 / 2 = t - log(1 + t).
inline constexpr auto kUniformTerms = [] {
  constexpr int kCount = 26;
  std::array<Scalar, kCount + 2> t = {0, 1};  // From t t' = eta (1 + t).
  for (int n = 2; n < kCount + 2; ++n) {
    t[n] = t[n - 1];
    for (int i = 2; i < n; ++i) t[n] -= (n + 1 - i) * t[i] * t[n + 1 - i];
    t[n] /= n + 1;
  }
  std::array<Scalar, kCount + 1> eta_over_t = {1};
  std::array<double, kCount> terms = {};
  for (int n = 1; n <= kCount; ++n) {
    for (int i = 1; i <= n; ++i) eta_over_t[n] -= t[i + 1] * eta_over_t[n - i];
    terms[n - 1] = static_cast<double>(eta_over_t[n]);
  }
  return terms;
}();

// P over the density.
template <typename T, typename N>
T LowerSeries(auto wanted, T a, N x, double tolerance) {
  T term{1};
  T sum{1};
  Repeat(wanted, State(term, sum), [&](N n) {
    term = term * (T{x} / (a + T{n}));
    sum = sum + term;
    return Matters(term, sum, tolerance);
  });
  return sum;
}

// Q over the density, by Legendre's fraction. x must be at least 1 and at least `a`.
template <typename T, typename N>
T UpperFraction(auto wanted, T a, N x, double tolerance) {
  const T first = T{x} - a + T{1};
  const auto terms = [&](N n) { return std::pair(T{n} * (a - T{n}), first + T{n + n}); };
  return a * ContinuedFraction(wanted, first, terms, tolerance);
}

// Q where `a` and x are below 1, and P may be all but 1.
template <typename N>
N UpperOfSmall(auto wanted, N a, N x, double tolerance) {
  N power = 1;
  N sum = 0;
  Repeat(wanted, State(power, sum), [&](N n) {
    power = -power * x / n;
    sum = sum + power / (a + n);
    return Matters(power, sum, tolerance);
  });
  const N grown = Expm1(Rounded(Widen(a) * WideLog(Widen(x)) - LgammaOfNext(a)));
  return -grown - (grown + 1) * a * sum;
}

// Q if `sign` is 1, and P if it is -1, by Temme's uniform expansion: a normal distribution's tail,
// and the density times a series in eta and 1 / a. It is for a large `a` with x nearby.
template <typename T, typename N>
T UniformTail(T a, N shape, N x, N sign, const Density<N>& parts, T density) {
  const N z = Sqrt(Abs(Rounded(parts.exponent)));
  const N eta_value = sign * z * Sqrt(2 / shape);
  const N t_over_eta = Select(Equal(z, 0), 1, (x - shape) / shape / eta_value);
  const T eta = WithSlope<T>(eta_value, [&] { return -t_over_eta / shape; });

  const T inverse = T{1} / a;
  T sum{0};
  std::array<T, 2> carried = {T{0}, T{0}};
  for (int m = std::ssize(kUniformTerms) - 1; m >= 0; --m) {
    T& term = carried[m % 2];
    term = T{kUniformTerms[m]} + term * inverse * T{m + 2.0};
    sum = sum * eta + term;
  }

  // Far out, erfc is sensitive to what the root has lost.
  const N lost = Rounded(parts.exponent + Widen(z) * Widen(z));
  const T normal = WithSlope<T>(Erfc(z) * Select(z < 32, 0.5 + 0.5 * lost, 0), [&] {
    return sign * parts.factor * ExpOfWide(parts.exponent) * (t_over_eta - 0.5 * eta_value);
  });
  return normal + T{sign} * density * sum;
}

enum class GammaResult : uint8_t { kLower, kUpper, kSlopeOfLower };

// P, Q, or the derivative of P by `a`. Terms below `tolerance` times their sum are dropped.
template <GammaResult kResult, typename N>
N IncompleteGamma(N a, N x, double tolerance) {
  constexpr bool kIsSlope = kResult == GammaResult::kSlopeOfLower;
  using T = std::conditional_t<kIsSlope, Dual<N>, N>;
  // Takes Q if `sign` is 1, and P if it is -1.
  const auto from_tail = [](T tail, N sign) -> N {
    if constexpr (kIsSlope) {
      return -sign * tail.slope;
    } else {
      return Select(kResult == GammaResult::kUpper ? sign > 0 : sign < 0, tail, 1 - tail);
    }
  };

  const auto ordinary = (a > 0) & (a < kInfinity) & (x > 0) & (x < kInfinity);
  const auto defined = (kIsSlope ? a > 0 : a >= 0) & (x >= 0) & (ordinary | !Equal(a, x));
  const N edge = kIsSlope ? N{0} : Select(kResult == GammaResult::kLower ? x > a : x < a, 1, 0);
  N result = Select(defined, edge, kNan);
  a = Select(ordinary, a, 1);
  x = Select(ordinary, x, 1);

  const Density<N> parts = DensityOf(a, Widen(x), Widen(x) - Widen(a));
  const N value = parts.value();
  const T density =
      WithSlope<T>(value, [&] { return value * Rounded(WideLog(Widen(x)) - DigammaOfNext(a)); });
  const T shape = WithSlope<T>(a, [&] { return Select(ordinary, 1, 0); });

  const auto upper = (x >= a) & (x >= 1);
  const N sign = Select(upper, 1, -1);
  const auto uniform = ordinary & (a >= kLargeShape) & (Abs(x - a) < a * 0.5);
  const auto by_fraction = ordinary & upper & !uniform;
  const auto by_series = ordinary & !upper & !uniform;
  result = WithRareLanes(result, uniform, [&] {
    return from_tail(UniformTail(shape, a, x, sign, parts, density), sign);
  });
  result = WithRareLanes(result, by_fraction, [&] {
    return from_tail(density * UpperFraction(by_fraction, shape, x, tolerance), sign);
  });
  result = WithRareLanes(result, by_series, [&] {
    return from_tail(density * LowerSeries(by_series, shape, x, tolerance), sign);
  });
  if constexpr (kResult == GammaResult::kUpper) {
    const auto cancelled = by_series & (a < 1) & (result < 0.5);
    return WithRareLanes(result, cancelled,
                         [&] { return UpperOfSmall(cancelled, a, x, tolerance); });
  }
  return result;
}

}  // namespace tilerun::special
