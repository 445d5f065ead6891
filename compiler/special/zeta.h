// Hurwitz's zeta function, the sum of (q + k)^-s over k, and the derivatives of digamma.
#pragma once

#include "compiler/special/series.h"

namespace tilerun::special {

// The sum times exp(log_factor), for s > 1 and a positive q. It adds terms until q + k is large
// enough for the Euler-Maclaurin formula to give the rest. If s is 2, the factor must be 1.
template <typename N>
N ZetaOfPositive(auto wanted, N s, Wide<N> q, Wide<N> log_factor, double tolerance) {
  // The gradient of digamma has s = 2, which needs no logarithm.
  const auto inverse_power = [&](auto lanes, Wide<N> base, N exponent, N if_square) {
    return WithRareLanes(if_square, lanes & !Equal(s, 2),
                         [&] { return ExpOfWide(log_factor - Widen(exponent) * WideLog(base)); });
  };
  const N enough = tolerance > 0x1p-40 ? 4 + s * 0.4 : 10 + s * 0.8;
  const N needed = enough - Rounded(q);
  const N most_terms_left = 1 + enough / (s - 1);
  N sum = 0;
  N lost = 0;  // By the additions, whose terms fall.
  N count = 0;
  Repeat(wanted & (needed > 0), State(sum, lost, count), [&](N n) {
    const Wide<N> base = Tidied(q + Widen(count));
    const N inverse = 1 / Rounded(base);
    const N term = inverse_power(wanted, base, s, inverse * inverse);
    lost = lost + ((sum - (sum + term)) + term);
    sum = sum + term;
    count = n;
    return (n < needed) & Matters(term * most_terms_left, sum, tolerance);
  });

  const Wide<N> base = Tidied(q + Widen(count));
  const N inverse = 1 / Rounded(base);
  N series = 0;
  double factorial = 1;
  for (size_t i = 1; i <= 2 * kBernoulli.size(); ++i) factorial *= static_cast<double>(i);
  for (int j = std::ssize(kBernoulli); j >= 1; --j) {
    series = series * ((s + (2.0 * j - 1)) * inverse) * ((s + 2.0 * j) * inverse) +
             kBernoulli[j - 1] / factorial;
    factorial /= 2 * j * (2 * j - 1);
  }
  const auto has_rest = wanted & (count >= needed);
  const N rest = inverse_power(has_rest, base, s - 1, inverse) *
                 (1 / (s - 1) + inverse * (0.5 + s * inverse * series));
  return sum + (Select(has_rest, rest, 0) + Select(sum < kInfinity, lost, 0));
}

// The same for any arguments. At a pole it is infinite if both sides agree, as they do for an even
// s.
template <typename N>
N ScaledZeta(N s, N q, Wide<N> log_factor, double tolerance) {
  s = Select(s > 0x1p100, 0x1p100, s);
  const auto is_even = Equal(Floor(s * 0.5), s * 0.5);
  const N floor = Floor(q);
  const auto positive = (s > 1) & (q > 0) & (q < kInfinity);
  const auto negative = (s > 1) & Equal(Floor(s), s) & (q < 0) & (floor < q);
  const N edge = Select(s > 1, Select(q > 0, 0, Select(is_even & Equal(floor, q), kInfinity, kNan)),
                        Select(Equal(s, 1), kInfinity, kNan));

  const Wide<N> above = Widen(q) - Widen(Select(negative, floor, 0));
  const auto ordinary = positive | negative;
  const N sum = Select(ordinary, ZetaOfPositive(ordinary, s, above, log_factor, tolerance), edge);
  // The negative terms are those from the fraction below 0, less those from below q.
  return WithRareLanes(sum, negative, [&] {
    const N below = floor + 1 - q;
    const N all = ZetaOfPositive(negative, s, Widen(below), log_factor, tolerance);
    const N unwanted = ZetaOfPositive(negative, s, Widen(N{1}) - Widen(q), log_factor, tolerance);
    const N odd = Select(sum < kInfinity, sum - all + unwanted,
                         Select(below < 0.5, -kInfinity, Select(below > 0.5, sum, unwanted)));
    return Select(is_even, sum + all - Select(all < kInfinity, unwanted, 0), odd);
  });
}

// Terms below `tolerance` times their sum are dropped.
template <typename N>
N Zeta(N s, N q, double tolerance) {
  return ScaledZeta(s, q, Widen(N{0}), tolerance);
}

// (-1)^(m + 1) m! zeta(m + 1, x), or digamma if m is 0.
template <typename N>
N Polygamma(N m, N x, double tolerance) {
  const auto defined = (m >= 1) & (m < kInfinity) & Equal(Floor(m), m);
  const N order = Select(defined, m, 1);
  const N size = ScaledZeta(order + 1, x, LgammaOfNext(order), tolerance);
  const N result = Select(defined, Select(Equal(Floor(m * 0.5), m * 0.5), -size, size), kNan);
  return WithRareLanes(result, Equal(m, 0), [&] { return Digamma(x); });
}

}  // namespace tilerun::special
