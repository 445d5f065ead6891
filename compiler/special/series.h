// What the special functions share: sums that run until they converge, and their derivatives.
#pragma once

#include <array>
#include <limits>
#include <type_traits>
#include <utility>

#include "compiler/special/scalars.h"

namespace tilerun::special {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// B(2), B(4) and so on.
inline constexpr std::array kBernoulli = {
    1.0 / 6, -1.0 / 30,     1.0 / 42,      -1.0 / 30,       5.0 / 66,       -691.0 / 2730,
    7.0 / 6, -3617.0 / 510, 43867.0 / 798, -174611.0 / 330, 854513.0 / 138, -236364091.0 / 2730};

// A number with spare digits.
template <typename N>
using Wide = decltype(Widen(std::declval<N>()));

// A number, and its derivative by some argument.
template <typename N>
struct Dual {
  N value;
  N slope = 0;

  friend Dual operator-(Dual x) { return {-x.value, -x.slope}; }
  friend Dual operator+(Dual x, Dual y) { return {x.value + y.value, x.slope + y.slope}; }
  friend Dual operator-(Dual x, Dual y) { return {x.value - y.value, x.slope - y.slope}; }
  friend Dual operator*(Dual x, Dual y) {
    return {x.value * y.value, x.slope * y.value + x.value * y.slope};
  }
  friend Dual operator/(Dual x, Dual y) {
    const N quotient = x.value / y.value;
    return {quotient, (x.slope - quotient * y.slope) / y.value};
  }
};

// `T` is N or Dual<N>, and only the latter calls `slope`.
template <typename T, typename N>
T WithSlope(N value, const auto& slope) {
  if constexpr (std::is_same_v<T, N>) {
    return value;
  } else {
    return {value, slope()};
  }
}

// False for NaN, so that no sum goes on for ever.
template <typename N>
auto Matters(N term, N sum, double tolerance) {
  return Abs(term) > Abs(sum) * tolerance;
}

template <typename N>
auto Matters(Dual<N> term, Dual<N> sum, double tolerance) {
  return Matters(term.value, sum.value, tolerance) | Matters(term.slope, sum.slope, tolerance);
}

// The numbers that Repeat carries from step to step.
template <typename... N>
auto State(N&... numbers) {
  return std::array{&numbers...};
}

template <typename... N>
auto State(Dual<N>&... numbers) {
  return std::array{&numbers.value..., &numbers.slope...};
}

// 1 / (first + a(1) / (b(1) + a(2) / (b(2) + ...))), where `terms(n)` gives a(n) and b(n). It adds
// up the differences between convergents, so the many late steps hardly add to the error.
template <typename T>
T ContinuedFraction(auto wanted, T first, const auto& terms, double tolerance) {
  T ratio = T{1} / first;
  T step = ratio;
  T sum = ratio;
  Repeat(wanted, State(ratio, step, sum), [&](auto n) {
    const auto [above, below] = terms(n);
    const T carried = above * ratio;
    ratio = T{1} / (below + carried);
    step = -(carried * ratio) * step;
    sum = sum + step;
    return Matters(step, sum, tolerance);
  });
  return sum;
}

}  // namespace tilerun::special
