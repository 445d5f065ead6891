// The math functions of generated code, for f32 and f64 with any number of lanes. Each lane's
// result depends on that lane alone. docs/math.md states their errors.
#pragma once

#include <variant>

#include "compiler/ir/opcode.h"
#include "targets/cpu/codegen/math/real.h"

namespace tilerun::codegen::math {

// exponentials.cc
Real Exp(Real x);
Real Exp2(Real x);
Real Exp2m1(Real x);
Real Expm1(Real x);
Real Logistic(Real x);
Real Sinh(Real x);
Real Cosh(Real x);
Real Tanh(Real x);

// logarithms.cc
Real Log(Real x);
Real Log2(Real x);
Real Log1p(Real x);
Real Log2p1(Real x);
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
Real SinPi(Real x);
Real CosPi(Real x);
Real TanPi(Real x);
Real Remainder(Real x, Real y);

// arcs.cc
Real Asin(Real x);
Real Acos(Real x);
Real Atan(Real x);
Real Atan2(Real y, Real x);
Real AsinPi(Real x);
Real AcosPi(Real x);
Real AtanPi(Real x);
Real Atan2Pi(Real y, Real x);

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

// series.cc
Real Igamma(Real a, Real x);
Real Igammac(Real a, Real x);
Real IgammaGradA(Real a, Real x);
Real Betainc(Real a, Real b, Real x);
Real Zeta(Real s, Real q);
Real Polygamma(Real m, Real x);

struct Function {
  ir::Opcode opcode;
  std::variant<Real (*)(Real), Real (*)(Real, Real), Real (*)(Real, Real, Real)> emit;
};

inline constexpr Function kFunctions[] = {
    {ir::Opcode::kAcos, Acos},
    {ir::Opcode::kAcosh, Acosh},
    {ir::Opcode::kAcosPi, AcosPi},
    {ir::Opcode::kAsin, Asin},
    {ir::Opcode::kAsinh, Asinh},
    {ir::Opcode::kAsinPi, AsinPi},
    {ir::Opcode::kAtan, Atan},
    {ir::Opcode::kAtan2, Atan2},
    {ir::Opcode::kAtan2Pi, Atan2Pi},
    {ir::Opcode::kAtanh, Atanh},
    {ir::Opcode::kAtanPi, AtanPi},
    {ir::Opcode::kBesselI0e, BesselI0e},
    {ir::Opcode::kBesselI1e, BesselI1e},
    {ir::Opcode::kBetainc, Betainc},
    {ir::Opcode::kCbrt, Cbrt},
    {ir::Opcode::kCosh, Cosh},
    {ir::Opcode::kCosine, Cos},
    {ir::Opcode::kCosPi, CosPi},
    {ir::Opcode::kDigamma, Digamma},
    {ir::Opcode::kErf, Erf},
    {ir::Opcode::kErfc, Erfc},
    {ir::Opcode::kErfInv, ErfInv},
    {ir::Opcode::kExp2, Exp2},
    {ir::Opcode::kExp2m1, Exp2m1},
    {ir::Opcode::kExponential, Exp},
    {ir::Opcode::kExponentialMinusOne, Expm1},
    {ir::Opcode::kIgamma, Igamma},
    {ir::Opcode::kIgammac, Igammac},
    {ir::Opcode::kIgammaGradA, IgammaGradA},
    {ir::Opcode::kLgamma, Lgamma},
    {ir::Opcode::kLog, Log},
    {ir::Opcode::kLog2, Log2},
    {ir::Opcode::kLog2p1, Log2p1},
    {ir::Opcode::kLogistic, Logistic},
    {ir::Opcode::kLogPlusOne, Log1p},
    {ir::Opcode::kPolygamma, Polygamma},
    {ir::Opcode::kPower, Pow},
    {ir::Opcode::kRemainder, Remainder},
    {ir::Opcode::kRsqrt, Rsqrt},
    {ir::Opcode::kSine, Sin},
    {ir::Opcode::kSinh, Sinh},
    {ir::Opcode::kSinPi, SinPi},
    {ir::Opcode::kTan, Tan},
    {ir::Opcode::kTanh, Tanh},
    {ir::Opcode::kTanPi, TanPi},
    {ir::Opcode::kZeta, Zeta},
};

// The names under which generated code finds eval::Lgamma and eval::Digamma. Stored executables
// hold them.
inline constexpr char kLgammaSymbol[] = "tilerun_lgamma";
inline constexpr char kDigammaSymbol[] = "tilerun_digamma";

}  // namespace tilerun::codegen::math
