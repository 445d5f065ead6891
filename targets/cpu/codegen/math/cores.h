// The steps that functions in different files share. None of them handles special values.
#pragma once

#include <numbers>

#include "targets/cpu/codegen/math/polynomials.h"

namespace tilerun::codegen::math {

// The leading part has so few bits that its product with any exponent is exact.
inline constexpr double kLn2High = 0x1.62e4p-1;
inline constexpr double kLn2Low = 0x1.7f7d1cf79abcap-20;
// What std::numbers::pi lacks.
inline constexpr double kPiLow = 0x1.1a62633145c07p-53;

// Below this, an odd function whose slope at 0 is 1 gives its argument.
inline Mask IsTiny(Real x) { return Abs(x) < (x.is_f32() ? 0x1p-26 : 0x1p-55); }

// `function(x)`, which is linear near 0. A tiny x is scaled up, or low parts would be flushed.
inline Real WithTinyScaled(Real x, Mask tiny, absl::FunctionRef<Real(Real)> function) {
  const double scale = x.is_f32() ? 0x1p40 : 0x1p200;
  return function(x * Select(tiny, scale, 1)) * Select(tiny, 1 / scale, 1);
}
inline double ScaledBelow(Real x) { return x.is_f32() ? 0x1p-75 : 0x1p-300; }
inline Real WithTinyScaled(Real x, absl::FunctionRef<Real(Real)> function) {
  return WithTinyScaled(x, Abs(x) < ScaledBelow(x), function);
}

// exp(r), for |r| up to log(2) / 2.
Real ExpOfReduced(Real r);

// exp(x) = 2^exponent * mantissa, for an x whose result is at most slightly out of range.
struct Exponential {
  Bits exponent;
  Pair mantissa;
};
Exponential ExpInPairs(Pair x);

// exp(x) for an f64 of any size. Only the first needs a tiny low part.
Real ExpOfTidy(Pair x);
Real ExpOfWide(Pair x);

// log(x) + rest, for a positive x and a tiny `rest`. The sum of the parts is within a quarter of a
// unit, and `low` is not tiny.
Pair QuickLog(Split x, Real rest = 0);

// log(x) for a positive x. `fit` is kLogInPairs or kFineLog.
Pair LogInPairs(Pair x, const Fit& fit);

// log(x) for an f64, to 68 bits. Zero counts as the least normal number.
Pair WideLog(Pair x);

// lgamma(x + 1) and digamma(x + 1), for an f64 that is not negative.
Pair LgammaOfNext(Real x);
Pair DigammaOfNext(Real x);

// n + log2(1 + f) in f64, to 37 bits, for the parts that SplitExponent gives.
Real WidenedLog2(Real n, Real f);

// `log`, or what a logarithm gives for x, where that is not positive and finite.
Real WithLogEdges(Real x, Real log);

// sin(pi x), for f64 and |x| up to 1.
Pair WideSinPi(Pair x);

}  // namespace tilerun::codegen::math
