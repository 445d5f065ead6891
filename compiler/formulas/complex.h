// The functions of complex numbers, as formulas on their parts. Nothing in between overflows where
// the result does not, and branch cuts follow the sign of zero, as in C. docs/architecture.md has
// the error bounds.
#pragma once

#include "compiler/formulas/real.h"

namespace tilerun::formulas {

struct Complex {
  Real re;
  Real im;

  Complex As(ElementType part_type) const { return {re.As(part_type), im.As(part_type)}; }
};

inline Complex operator*(Complex z, Operand factor) { return {z.re * factor, z.im * factor}; }
// The plain product, as XLA's. It does not rescue infinities.
inline Complex operator*(Complex z, Complex w) {
  return {z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re};
}
inline Complex Select(Mask condition, Complex on_true, Complex on_false) {
  return {Select(condition, on_true.re, on_false.re), Select(condition, on_true.im, on_false.im)};
}
// i times the conjugate. Around an odd function, it trades the circular for the hyperbolic.
inline Complex Swapped(Complex z) { return {z.im, z.re}; }

// The square of the modulus, which may overflow.
inline Real Norm(Complex z) { return Fma(z.re, z.re, z.im * z.im); }

inline Mask IsZero(Complex z) { return Equals(z.re, 0.0) & Equals(z.im, 0.0); }
inline Mask IsInfinite(Complex z) { return IsInfinite(z.re) | IsInfinite(z.im); }

// complex_algebra.cc

// PowerOfTwoBelow the larger part.
Real UnitOf(Complex z);
Real Abs(Complex z);
Complex Sign(Complex z);
Complex Divide(Complex z, Complex w);
Complex Sqrt(Complex z);
Complex Rsqrt(Complex z);

// complex_exponentials.cc
Complex Exp(Complex z);
Complex Exp2(Complex z);
Complex Expm1(Complex z);
Complex Logistic(Complex z);
Complex Power(Complex base, Complex exponent);
Complex Sinh(Complex z);
Complex Cosh(Complex z);
Complex Tanh(Complex z);
Complex Sin(Complex z);
Complex Cos(Complex z);
Complex Tan(Complex z);

// complex_logarithms.cc
Complex Log(Complex z);
Complex Log2(Complex z);
Complex Log1p(Complex z);
Complex Asin(Complex z);
Complex Acos(Complex z);
Complex Atan(Complex z);
Complex Atan2(Complex y, Complex x);
Complex Asinh(Complex z);
Complex Acosh(Complex z);
Complex Atanh(Complex z);

}  // namespace tilerun::formulas
