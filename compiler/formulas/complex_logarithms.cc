// Logarithms, and the inverses of the circular and hyperbolic functions.

#include <numbers>

#include "compiler/formulas/complex.h"

namespace tilerun::formulas {
namespace {

using enum ElementType;
using enum ir::Opcode;

// Beside a number this large, 1 is lost.
double Huge(Real x) { return x.is_single() ? 0x1p30 : 0x1p60; }

// The power of two to divide z by, so that it is about Huge at most.
Real ExcessOf(Complex z) {
  const Real unit = UnitOf(z);
  return Select(unit > Huge(unit), unit * (1 / Huge(unit)), 1.0);
}

// start + re^2 + im^2, good to its last place however much of it cancels.
Real NormPlus(Real start, Complex z) {
  const Pair first = ExactProduct(z.re, z.re);
  const Pair second = ExactProduct(z.im, z.im);
  const Pair partial = ExactSum(start, first.high);
  auto [sum, lost] = ExactSum(partial.high, second.high);
  for (const Real term : {partial.low, second.low, first.low}) {
    const Pair next = ExactSum(sum, term);
    sum = next.high;
    lost = lost + next.low;
  }
  return sum + lost;
}

// `log` is kLog or kLog2. Near the unit circle, it needs the digits of |z|^2 - 1 that z may lack.
Complex Logarithm(ir::Opcode log, Complex z, Real norm_less_one) {
  const Real size = UnitOf(z);
  const Real unit = Select((size > Huge(size)) | (size < 1 / Huge(size)), size, 1.0);
  const Mask is_near = (norm_less_one > -0.5) & (norm_less_one < 3.0);
  const Real norm = Select(is_near, norm_less_one + 1.0, Norm(z * InverseOfPower(unit)));

  const bool is_binary = log == kLog2;
  const auto in_base = [&](Real natural) {
    return is_binary ? natural * std::numbers::log2e : natural;
  };
  const Real lost = in_base((norm_less_one - (norm - 1.0)) / norm) * 0.5;
  const Real offset = ExponentOfPower(unit) * (is_binary ? 1 : std::numbers::ln2);
  const Real re = Fma(Apply(log, norm), 0.5, Select(is_near, lost, offset));
  return {Select(IsInfinite(z), kInfinity, re), in_base(Apply(kAtan2, z.im, z.re))};
}

// asin z is atan2(re z, adjacent) + i height, but for the sign of the latter.
struct Ellipse {
  Real adjacent;
  Real height;
};

// z lies on an ellipse with foci -1 and 1, whose half axis is a. The terms of Hull, Fairgrieve and
// Tang give a - 1 and a - |re| without cancelling.
Ellipse EllipseThrough(Complex z) {
  const Real excess = ExcessOf(z);
  const auto [x, y] = Complex{Abs(z.re), Abs(z.im)} * InverseOfPower(excess);
  const Real beyond = x + 1.0;
  const Real gap = Abs(x - 1.0);
  const Real square = y * y;
  const Real far = Sqrt(Fma(beyond, beyond, square));
  const Real near = Select(Equals(gap, 0.0), y, Sqrt(Fma(gap, gap, square)));
  const Real axis = (far + near) * 0.5;

  // Twice the distance from a to the greater of |re| and 1, over im^2; and to the lesser.
  const Real inverse = 1.0 / (far + beyond);
  const Real to_greater = inverse + 1.0 / (near + gap);
  const Real to_lesser = Fma(square, inverse, near + gap);

  const Mask is_inside = x < 1.0;
  const Mask is_outside = x > 1.0;
  const Real adjacent = Sqrt((axis + x) * 0.5 * Select(is_outside, to_greater, to_lesser)) *
                        Select(is_outside, y, 1.0);
  const Real distance = Select(is_inside, to_greater, to_lesser) * 0.5;
  const Real growth = Fma(Sqrt(Fma(axis, distance, distance)), Select(is_inside, y, 1.0),
                          Select(is_inside, square * distance, distance));
  const Real height = Fma(ExponentOfPower(excess), std::numbers::ln2, Apply(kLogPlusOne, growth));
  return {Select(excess > 1.0, Abs(z.im), adjacent), Select(IsInfinite(z), kInfinity, height)};
}

Complex UnroundedAtan2(Complex y, Complex x) {
  const Complex turned = {x.re - y.im, x.im + y.re};  // x + i y
  const Complex x_squared = x * x;
  const Complex y_squared = y * y;
  const Complex log =
      Log(Divide(turned, Sqrt(Complex{x_squared.re + y_squared.re, x_squared.im + y_squared.im})));
  return Select(Equals(y.im, 0.0) & Equals(x.im, 0.0),
                Complex{Apply(kAtan2, y.re, x.re), x.re.Like(0)}, Complex{log.im, -log.re});
}

}  // namespace

Complex Log(Complex z) { return Logarithm(kLog, z, NormPlus(z.re.Like(-1), z)); }
Complex Log2(Complex z) { return Logarithm(kLog2, z, NormPlus(z.re.Like(-1), z)); }
Complex Log1p(Complex z) { return Logarithm(kLog, {z.re + 1.0, z.im}, NormPlus(z.re + z.re, z)); }

Complex Asin(Complex z) {
  const auto [adjacent, height] = EllipseThrough(z);
  return {Select(Equals(z.re, 0.0), z.re, Apply(kAtan2, z.re, adjacent)), WithSignOf(height, z.im)};
}

Complex Acos(Complex z) {
  const auto [angle, height] = Swapped(Acosh(z));
  return {Abs(angle), WithSignOf(-height, z.im)};
}

Complex Acosh(Complex z) {
  const auto [adjacent, height] = EllipseThrough(z);
  const Real angle = Select(Equals(z.re, 0.0), std::numbers::pi / 2, Apply(kAtan2, adjacent, z.re));
  return {height, WithSignOf(angle, z.im)};
}

// The real part is log(1 + 4 re / |1 - z|^2) / 4.
Complex Atanh(Complex z) {
  const Real shrink = InverseOfPower(ExcessOf(z));
  const auto [x, y] = Complex{Abs(z.re), z.im} * shrink;
  const Real gap = 1.0 - x;
  // Next to the pole, im^2 may vanish.
  const Mask is_at_pole = Equals(gap, 0.0) & (Abs(y) < 1 / Huge(y));
  const Real growth =
      Select(is_at_pole, 2.0, x * 4.0) / Select(is_at_pole, Abs(y), Fma(gap, gap, y * y));
  const Real re = Apply(kLogPlusOne, growth) * Select(is_at_pole, 0.5, shrink * 0.25);
  const Real angle =
      Apply(kAtan2, y + y, Select(is_at_pole & Equals(y, 0.0), 0.0, Fma(-y, y, Fma(-x, x, 1.0))));
  const Mask is_infinite = IsInfinite(z);
  const Real limit = WithSignOf(y.Like(std::numbers::pi / 2), y);
  return {WithSignOf(Select(is_infinite | Equals(z.re, 0.0), 0.0, re), z.re),
          Select(is_infinite & ~IsNan(y), limit, angle * 0.5)};
}

Complex Asinh(Complex z) { return Swapped(Asin(Swapped(z))); }
Complex Atan(Complex z) { return Swapped(Atanh(Swapped(z))); }

Complex Atan2(Complex y, Complex x) {
  return UnroundedAtan2(y.As(kF64), x.As(kF64)).As(x.re.value->shape.type);
}

}  // namespace tilerun::formulas
