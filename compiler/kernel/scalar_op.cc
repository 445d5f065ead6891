#include "compiler/kernel/scalar_op.h"

#include <algorithm>
#include <cstring>

namespace tilerun::kernel {

using ir::Attr;
using ir::Opcode;

std::optional<ScalarOp> ScalarOp::From(const ir::Op& op) {
  if (!ir::IsElementwise(op.opcode) && op.opcode != Opcode::kBitcastConvert) return std::nullopt;
  ScalarOp scalar = {op.opcode, op.shape().type, op.operands.back()->shape.type};
  if (!IsGeneratedType(scalar.type) || !IsGeneratedType(scalar.operand_type)) return std::nullopt;
  switch (op.opcode) {
    case Opcode::kBitcastConvert:
      if (BitWidth(scalar.type) != BitWidth(scalar.operand_type)) return std::nullopt;
      break;
    case Opcode::kPower:  // JAX expands integer powers itself.
      if (!IsFloat(scalar.type)) return std::nullopt;
      break;
    case Opcode::kCompare:
      scalar.direction = static_cast<ir::Direction>(op.Int(Attr::kComparisonDirection));
      scalar.total_order = op.Int(Attr::kTotalOrder) != 0;
      break;
    case Opcode::kReducePrecision:
      scalar.exponent_bits = static_cast<int>(std::min<int64_t>(op.Int(Attr::kExponentBits), 64));
      scalar.mantissa_bits = static_cast<int>(std::min<int64_t>(op.Int(Attr::kMantissaBits), 64));
      break;
    default:
      break;
  }
  return scalar;
}

int ScalarOp::Cost() const {
  switch (opcode) {
    case Opcode::kDigamma:
    case Opcode::kLgamma:
      return 200;
    case Opcode::kBesselI0e:
    case Opcode::kBesselI1e:
    case Opcode::kPower:
      return 100;
    case Opcode::kAcosh:
    case Opcode::kAsinh:
    case Opcode::kAtan2:
    case Opcode::kAtanh:
    case Opcode::kTan:
      return 50;
    case Opcode::kAcos:
    case Opcode::kAsin:
    case Opcode::kCbrt:
    case Opcode::kCosh:
    case Opcode::kCosine:
    case Opcode::kErfc:
    case Opcode::kErfInv:
    case Opcode::kExponentialMinusOne:
    case Opcode::kLog2:
    case Opcode::kRemainder:
    case Opcode::kSine:
    case Opcode::kSinh:
      return 30;
    case Opcode::kAtan:
    case Opcode::kErf:
    case Opcode::kExp2:
    case Opcode::kExponential:
    case Opcode::kLog:
    case Opcode::kLogistic:
    case Opcode::kLogPlusOne:
    case Opcode::kTanh:
      return 16;
    case Opcode::kDivide:
      return IsFloat(type) ? 6 : 30;
    case Opcode::kRsqrt:
    case Opcode::kSqrt:
      return 8;
    default:
      return 1;
  }
}

bool IsGeneratedType(ElementType type) {
  if (IsInteger(type)) return BitWidth(type) >= 8;
  return type == ElementType::kPred || (IsFloat(type) && BitWidth(type) >= 16);
}

uint64_t BitsOf(const Literal& scalar) {
  uint64_t bits = 0;
  std::memcpy(&bits, scalar.data(), scalar.bytes().size());
  return bits;
}

std::optional<Opcode> SoleBinaryOp(const ir::Block& region) {
  if (region.arguments.size() != 2 || region.ops.size() != 1) return std::nullopt;
  const ir::Op& op = *region.ops[0];
  if (region.results != ir::ResultsOf(op) ||
      !std::ranges::is_permutation(op.operands, ir::ArgumentsOf(region))) {
    return std::nullopt;
  }
  return op.opcode;
}

}  // namespace tilerun::kernel
