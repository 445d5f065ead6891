// The complex functions that the standard library lacks, or computes with too little care. All take
// their principal values, and the sign of a zero picks the side of a branch cut.
#pragma once

#include <complex>

namespace tilerun::eval {

using Complex128 = std::complex<double>;

Complex128 Atan2(Complex128 y, Complex128 x);
Complex128 Cbrt(Complex128 z);
Complex128 Cos(Complex128 z);
Complex128 Cosh(Complex128 z);
Complex128 Divide(Complex128 z, Complex128 w);
Complex128 Exp(Complex128 z);
Complex128 Exp2(Complex128 z);
Complex128 Expm1(Complex128 z);
Complex128 Log1p(Complex128 z);
Complex128 Log2(Complex128 z);
Complex128 Logistic(Complex128 z);
Complex128 Power(Complex128 base, Complex128 exponent);
Complex128 Rsqrt(Complex128 z);
Complex128 Sign(Complex128 z);
Complex128 Sin(Complex128 z);
Complex128 Sinh(Complex128 z);
Complex128 Tan(Complex128 z);

}  // namespace tilerun::eval
