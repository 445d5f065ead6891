// The error function, its complement and its inverse.

#include <numbers>

#include "targets/cpu/codegen/math/cores.h"
#include "targets/cpu/codegen/math/fits.h"
#include "targets/cpu/codegen/math/functions.h"

namespace tilerun::codegen::math {
namespace {

// sqrt(pi) / 2 - 1
constexpr double kErfInvSlopeLessOne = -0x1.d203b725884abp-4;

// exp(-x^2) / (1 + x slope), where the slope rises slowly from 2 / sqrt(pi) to sqrt(pi).
Real ErfcOfPositive(Real x) {
  x = AtMost(x, x.is_f32() ? 9.3 : 26.6);  // The result is 0 from there.
  const Whole n = RoundProduct(x * x, -std::numbers::log2e);
  const Real r = Fma(n.real, -kLn2Low, ExactFma(-x, x, n.real * -kLn2High));
  const Real slope = Polynomial(fits::kErfc, (x - 3.5) / (x + 3.5));
  return ExpOfReduced(r) / Fma(x, slope, 1) * PowerOfTwo(n.integer);
}

// erf_inv(|x|), where w is -log(1 - x^2) and at least 6.
Real ErfInvInTail(Pair w) {
  const Pair root = Sqrt(Normalized(w));
  return root.high + (Polynomial(fits::kErfInvTail, 1 / root.high - 0.3125) + root.low);
}

}  // namespace

Real Erf(Real x) {
  const Real size = Abs(x);
  if (x.is_f32()) {
    const Real root = Polynomial(fits::kErfFar, AtMost(size, 4) - 2);
    const Real square = root * root;
    const Real near = Fma(size, Polynomial(fits::kErfNear, x * x), size);
    return CopySign(Select(size < 1, near, Fma(-square, square, 1)), x);
  }
  const Pair ratio = Polynomial(fits::kErfInPairs, ExactProduct(x, x));
  const Real near = ExactFma(size, ratio.high, size * ratio.low);
  return CopySign(Select(size < 1.25, near, 1 - ErfcOfPositive(size)), x);
}

Real Erfc(Real x) {
  const Real tail = ErfcOfPositive(Abs(x));
  return Select(x < 0, 2 - tail, tail);
}

Real ErfInv(Real x) {
  constexpr double kTailBegins = 0.00248;  // Just above exp(-6).
  constexpr double kMeanSlope = 0.24;      // Of erf_inv(x) / x, in w.
  const Real rest = ExactFma(-x, x, 1);
  const Pair w = -QuickLog(SplitExponent(rest));
  const Pair sum = Normalized(w);
  const Real gain = Fma(sum.high, Polynomial(fits::kErfInvCentre, sum.high - 3),
                        Fma(sum.low, kMeanSlope, kErfInvSlopeLessOne));
  const Real size = Abs(x);
  return CopySign(WithRareLanes(Fma(size, gain, size), !(rest > kTailBegins),
                                [&] {
                                  const Real edge = Select(Equal(rest, 0), kInfinity, kNan);
                                  return Select(rest > 0, ErfInvInTail(w), edge);
                                }),
                  x);
}

}  // namespace tilerun::codegen::math
