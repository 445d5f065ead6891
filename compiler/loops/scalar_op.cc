#include "compiler/loops/scalar_op.h"

#include <algorithm>
#include <cstring>

namespace tilerun::loops {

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
  if (opcode == Opcode::kDivide && !IsFloat(type)) return 30;  // One lane at a time.
  if (!ir::IsElementwise(opcode)) return 1;
  const bool encodes = IsFloat(type) && BitWidth(type) <= 8 && opcode != Opcode::kSelect;
  return ir::ElementwiseFactsOf(opcode).cost.plain_ops + (encodes ? 16 : 0);
}

bool IsGeneratedType(ElementType type) {
  return type == ElementType::kPred || IsInteger(type) || IsFloat(type);
}

uint64_t BitsOf(const Literal& scalar) {
  uint64_t bits = 0;
  std::memcpy(&bits, scalar.data(), scalar.bytes().size());
  const int width = BitWidth(scalar.shape().type);
  return width > 1 && width < 8 ? bits % (1U << width) : bits;
}

}  // namespace tilerun::loops
