// The math functions of generated code, for f32 and f64 with any number of lanes. Each lane's
// result depends on that lane alone. docs/math.md states their errors.
#pragma once

#include "compiler/codegen/math/real.h"

namespace tilerun::codegen::math {

// exponentials.cc
Real Exp(Real x);
Real Exp2(Real x);
Real Expm1(Real x);
Real Logistic(Real x);
Real Sinh(Real x);
Real Cosh(Real x);
Real Tanh(Real x);

// logarithms.cc
Real Log(Real x);
Real Log2(Real x);
Real Log1p(Real x);
Real Asinh(Real x);
Real Acosh(Real x);
Real Atanh(Real x);

// powers.cc
Real Rsqrt(Real x);
Real Pow(Real x, Real y);
Real Cbrt(Real x);

// periodic.cc
Real Sin(Real x);
Real Cos(Real x);
Real Tan(Real x);
Real Remainder(Real x, Real y);

// arcs.cc
Real Asin(Real x);
Real Acos(Real x);
Real Atan(Real x);
Real Atan2(Real y, Real x);

// error_functions.cc
Real Erf(Real x);
Real Erfc(Real x);
Real ErfInv(Real x);

// gamma.cc
Real Lgamma(Real x);
Real Digamma(Real x);

// bessel.cc
Real BesselI0e(Real x);
Real BesselI1e(Real x);

// The names under which generated code finds eval::Lgamma and eval::Digamma. Stored executables
// hold them.
inline constexpr char kLgammaSymbol[] = "tilerun_lgamma";
inline constexpr char kDigammaSymbol[] = "tilerun_digamma";

}  // namespace tilerun::codegen::math
