#pragma once

#include <optional>
#include <string_view>

#include "compiler/ir/opcode.h"

namespace tilerun::ir {

// How many of the basic functions, such as an exponential or a logarithm, an accelerator would
// spend on one element. The plain arithmetic around them counts as one more for each dozen ops.
constexpr int TranscendentalsIn(Opcode opcode) {
  using enum Opcode;
  switch (opcode) {
    case kAtan:
    case kAtan2:
    case kCbrt:
    case kCosine:
    case kExp2:
    case kExponential:
    case kExponentialMinusOne:
    case kLog:
    case kLog2:
    case kLogistic:
    case kLogPlusOne:
    case kPower:
    case kSine:
    case kTan:
    case kTanh:
      return 1;
    case kAcos:
    case kAsin:
    case kAtanh:
    case kCosh:
    case kErf:
    case kSinh:
      return 2;
    case kAcosh:
    case kAsinh:
    case kErfc:
    case kErfInv:
      return 4;
    case kBesselI0e:
    case kBesselI1e:
    case kDigamma:
    case kLgamma:
      return 10;
    default:
      return 0;
  }
}

// Whether `opcode` is a math function that the oldest StableHLO that JAX may have lacks.
constexpr bool IsMathBeyondStableHlo(Opcode opcode) {
  using enum Opcode;
  return TranscendentalsIn(opcode) > 1 || opcode == kAtan || opcode == kExp2 || opcode == kLog2;
}

// If `name` is `prefix` and the name of a math function, its op.
inline std::optional<Opcode> MathFunctionNamed(std::string_view name, std::string_view prefix) {
  if (!name.starts_with(prefix)) return std::nullopt;
  const std::optional<Opcode> opcode = OpcodeNamed(name.substr(prefix.size()));
  const bool is_algebraic = opcode == Opcode::kAbs || opcode == Opcode::kSqrt;
  return opcode && (is_algebraic || TranscendentalsIn(*opcode) > 0) ? opcode : std::nullopt;
}

}  // namespace tilerun::ir
