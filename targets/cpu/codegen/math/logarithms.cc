// Logarithms and inverse hyperbolic functions. With s = f / (2 + f), log(1 + f) = 2 atanh(s).

#include <limits>
#include <numbers>
#include <tuple>
#include <utility>

#include "targets/cpu/codegen/math/cores.h"
#include "targets/cpu/codegen/math/fits.h"
#include "targets/cpu/codegen/math/functions.h"

namespace tilerun::codegen::math {
namespace {

// What std::numbers::log2e lacks.
constexpr double kLog2eLow = 0x1.777d0ffda0d24p-56;

// log(1 + f)
Pair LogOfFraction(Real f, const Fit& fit) {
  const Pair divisor = OrderedSum(2, f);
  const Real inverse = 1 / divisor.high;
  const Real quotient = f * inverse;
  const Pair s = {quotient, Residual(Pair{f}, divisor, quotient) * inverse};
  return s * Polynomial(fit, s * s);
}

// log2(x) + rest log2(e), for a tiny `rest`.
Real BinaryLog(Split x, Real rest) {
  const Pair log2e = ConstantPair(x.fraction, std::numbers::log2e, kLog2eLow);
  Pair log = LogOfFraction(x.fraction, fits::kLogInPairs);
  log.low = log.low + rest;
  return OrderedSum(Pair{x.exponent}, log * log2e).Rounded();
}

// The parts of 1 + x, and what their logarithm lacks.
std::pair<Split, Real> SplitNext(Real x) {
  const Real sum = x + 1;
  const Mask near = Abs(x) < 0.25;  // Then x itself is the fraction.
  Split split = SplitExponent(sum);
  split.fraction = Select(near, x, split.fraction);
  return {split, Select(near, 0, (x - (sum - 1)) / sum)};
}

// log(x + sqrt(x^2 + addend)), where `square` is x^2 + addend.
Real LogOfSumWithRoot(Real x, Pair square) {
  const Mask huge = x > (x.is_f32() ? 0x1p14 : 0x1p28);  // The sum is 2 x, and may overflow.
  const Pair sum = Select(huge, Pair{x}, Pair{x} + Sqrt(square));
  Split split = SplitExponent(sum.high);
  split.exponent = split.exponent + Select(huge, 1, 0);
  return QuickLog(split, sum.low / sum.high).Rounded();
}

}  // namespace

// log(1 + f) = f - f^2 / 2 + s (f^2 / 2 + 2 atanh(s) / s - 2), which leaves little to s's error.
Pair QuickLog(Split x, Real rest) {
  const auto [n, f] = x;
  const Real s = f / (f + 2);
  const Real square = s * s;
  const Real half = f * 0.5;
  const Real leading = Fma(n, kLn2High, f);
  const Real factor = Fma(square, Polynomial(fits::kLog, square), half * f);
  const Real lost = Fma(n, kLn2Low, Fma(n, kLn2High, -leading) + f + rest);
  return {leading, Fma(-half, f, Fma(s, factor, lost))};
}

Pair LogInPairs(Pair x, const Fit& fit) {
  const auto [n, f] = SplitExponent(x.high);
  const Pair whole = {n * kLn2High, Fma(n, kLn2Low, x.low / x.high)};
  return Normalized(OrderedSum(whole, LogOfFraction(f, fit)));
}

Pair WideLog(Pair x) {
  return LogInPairs({AtLeast(x.high, std::numeric_limits<double>::min()), x.low}, fits::kFineLog);
}

Real WidenedLog2(Real n, Real f) {
  const Real s = f / (f + 2);
  return Fma(s, Polynomial(fits::kWidenedLog2, s * s), n);
}

Real WithLogEdges(Real x, Real log) {
  return Select(x < 0, kNan, Select(Equal(x, 0), -kInfinity, Select(x < kInfinity, log, x)));
}

Real Log(Real x) { return WithLogEdges(x, QuickLog(SplitExponent(x)).Rounded()); }

Real Log2(Real x) { return WithLogEdges(x, BinaryLog(SplitExponent(x), 0)); }

Real Log1p(Real x) {
  const auto [split, lost] = SplitNext(x);
  return WithLogEdges(x + 1, CopySign(QuickLog(split, lost).Rounded(), x));
}

Real Log2p1(Real x) {
  const Real log =
      WithTinyScaled(x, [](Real scaled) { return std::apply(BinaryLog, SplitNext(scaled)); });
  return WithLogEdges(x + 1, CopySign(log, x));
}

Real Asinh(Real x) {
  const Real size = Abs(x);
  const Real log = LogOfSumWithRoot(size, ExactProduct(size, size) + Pair{1});
  const Mask ordinary = (size > (x.is_f32() ? 0x1p-12 : 0x1p-27)) & (size < kInfinity);
  return Select(ordinary, CopySign(log, x), x);
}

Real Acosh(Real x) {
  const Real log = LogOfSumWithRoot(x, Normalized(OrderedSum(ExactProduct(x, x), Pair{-1})));
  return Select(x < 1, kNan, Select(x < kInfinity, log, x));
}

// log((1 + x) / (1 - x)) / 2
Real Atanh(Real x) {
  const Real size = Abs(x);
  const Pair above = OrderedSum(1, size);
  const Pair below = OrderedSum(1, -size);
  const Real ratio = above.high / below.high;
  const Pair log = QuickLog(SplitExponent(ratio), Residual(above, below, ratio) / above.high);
  const Real edge = Select(Equal(size, 1), kInfinity, kNan);
  const Real result = CopySign(Select(size < 1, log.Rounded() * 0.5, edge), x);
  return Select(size < (x.is_f32() ? 0x1p-12 : 0x1p-27), x, result);
}

}  // namespace tilerun::codegen::math
