// Bitcasts between types of different widths. The narrower side has one more dimension, the last,
// along which the parts of a wider element lie from its lowest bits on.
#pragma once

#include "compiler/ir/ir.h"

namespace tilerun::ir {

inline bool SplitsElements(const Op& op) {
  return op.opcode == Opcode::kBitcastConvert && op.shape().rank() > op.operand_shape(0).rank();
}

inline bool JoinsElements(const Op& op) {
  return op.opcode == Opcode::kBitcastConvert && op.shape().rank() < op.operand_shape(0).rank();
}

}  // namespace tilerun::ir
