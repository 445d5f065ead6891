// The special functions in this folder sum series until they converge. Each is written once, for a
// number `N`: the evaluator's long double, or the lanes of f64 in generated code.
//
// This is what they need of long double. codegen/math/real.h and cores.h have the same names for
// lanes, and say what they mean. There a truth value is a mask, and a wide number is a pair.
#pragma once

#include <cmath>
#include <span>

namespace tilerun::special {

using Scalar = long double;

inline Scalar Select(bool condition, Scalar on_true, Scalar on_false) {
  return condition ? on_true : on_false;
}

inline bool Equal(Scalar x, Scalar y) { return x == y; }
inline Scalar Abs(Scalar x) { return std::abs(x); }
inline Scalar Floor(Scalar x) { return std::floor(x); }
inline Scalar Sqrt(Scalar x) { return std::sqrt(x); }
inline Scalar Exp(Scalar x) { return std::exp(x); }
inline Scalar Expm1(Scalar x) { return std::expm1(x); }
inline Scalar Erfc(Scalar x) { return std::erfc(x); }
Scalar Digamma(Scalar x);

inline Scalar Widen(Scalar x) { return x; }
inline Scalar Tidied(Scalar x) { return x; }
inline Scalar Rounded(Scalar x) { return x; }
inline Scalar WideLog(Scalar x) { return std::log(x); }
inline Scalar ExpOfWide(Scalar x) { return std::exp(x); }
Scalar LgammaOfNext(Scalar x);
inline Scalar DigammaOfNext(Scalar x) { return Digamma(x + 1); }

Scalar WithRareLanes(Scalar usual, bool where, const auto& rare) { return where ? rare() : usual; }

void Repeat(bool going, std::span<Scalar* const> /*state*/, const auto& step) {
  for (Scalar n = 1; going; ++n) going = step(n);
}

}  // namespace tilerun::special
