#include "compiler/codegen/vector_math.h"

#include "base/status.h"
#include "compiler/codegen/math/functions.h"

namespace tilerun::codegen {
namespace {

math::Real Apply(ir::Opcode opcode, math::Real x, math::Real y) {
  using enum ir::Opcode;
  switch (opcode) {
    case kAcos:
      return Acos(x);
    case kAcosh:
      return Acosh(x);
    case kAsin:
      return Asin(x);
    case kAsinh:
      return Asinh(x);
    case kAtan:
      return Atan(x);
    case kAtan2:
      return Atan2(x, y);
    case kAtanh:
      return Atanh(x);
    case kBesselI0e:
      return BesselI0e(x);
    case kBesselI1e:
      return BesselI1e(x);
    case kCbrt:
      return Cbrt(x);
    case kCosh:
      return Cosh(x);
    case kCosine:
      return Cos(x);
    case kDigamma:
      return Digamma(x);
    case kErf:
      return Erf(x);
    case kErfc:
      return Erfc(x);
    case kErfInv:
      return ErfInv(x);
    case kExp2:
      return Exp2(x);
    case kExponential:
      return Exp(x);
    case kExponentialMinusOne:
      return Expm1(x);
    case kLgamma:
      return Lgamma(x);
    case kLog:
      return Log(x);
    case kLog2:
      return Log2(x);
    case kLogistic:
      return Logistic(x);
    case kLogPlusOne:
      return Log1p(x);
    case kPower:
      return Pow(x, y);
    case kRemainder:
      return Remainder(x, y);
    case kRsqrt:
      return Rsqrt(x);
    case kSine:
      return Sin(x);
    case kSinh:
      return Sinh(x);
    case kTan:
      return Tan(x);
    case kTanh:
      return Tanh(x);
    default:
      TILERUN_UNREACHABLE("an op on floats has no generated form");
  }
}

}  // namespace

llvm::Value* EmitMathFunction(llvm::IRBuilderBase& b, ir::Opcode opcode, llvm::Value* x,
                              llvm::Value* y) {
  return Apply(opcode, {b, x}, {b, y}).value;
}

}  // namespace tilerun::codegen
