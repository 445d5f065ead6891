// x^a exp(-x) / gamma(a + 1), which the incomplete gamma and beta functions have as a factor. For a
// large `a` the terms of its logarithm cancel, so Stirling's formula takes them out beforehand.
#pragma once

#include <numbers>

#include "compiler/special/series.h"

namespace tilerun::special {

inline constexpr double kLargeShape = 16;
inline constexpr double kInverseRootOfTwoPi = 0x1.9884533d43651p-2;

// It is factor * exp(exponent - rest). For a large `a`, the exponent is a log(x / a) - (x - a).
template <typename N>
struct Density {
  Wide<N> exponent;
  Wide<N> rest;
  N factor;

  Wide<N> log() const { return exponent - rest; }
  N value() const { return factor * ExpOfWide(log()); }
};

// log(1 + t) - t, for |t| up to 1 / 4. With s = t / (2 + t), the logarithm is 2 atanh(s).
template <typename N>
Wide<N> LogLessItsTangent(Wide<N> t) {
  const Wide<N> s = t / Tidied(t + Widen(N{2}));
  const Wide<N> square = s * s;
  const N z = Rounded(square);
  N higher = 0;
  for (int power = 25; power >= 5; power -= 2) higher = (higher + 2.0 / power) * z;
  return s * Tidied(square / Widen(N{1.5}) + square * Widen(higher) - t);
}

// What Stirling's formula lacks of the logarithm of gamma.
template <typename N>
N StirlingRest(N a) {
  const N inverse = 1 / a;
  const N square = inverse * inverse;
  N sum = 0;
  for (int k = 7; k >= 1; --k) sum = sum * square + kBernoulli[k - 1] / (2 * k * (2 * k - 1));
  return sum * inverse;
}

// `excess` is x - a, which the caller may know better than x. Only a large `a` needs it.
template <typename N>
Density<N> DensityOf(N a, Wide<N> x, Wide<N> excess) {
  const auto large = a >= kLargeShape;
  const auto near = large & (Abs(Rounded(excess)) < a * 0.25);
  const Wide<N> log = WideLog(x / Widen(Select(large, a, 1)));
  return {Select(near, Widen(a) * LogLessItsTangent<N>(excess / Widen(a)),
                 Widen(a) * log - Select(large, excess, x)),
          Select(large, Widen(StirlingRest(a)), LgammaOfNext(Select(large, 1, a))),
          Select(large, kInverseRootOfTwoPi / Sqrt(a), 1)};
}

}  // namespace tilerun::special
