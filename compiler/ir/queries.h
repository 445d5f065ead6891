// Small questions about ops and values that many passes ask.
#pragma once

#include <cstddef>
#include <optional>

#include "compiler/ir/ir.h"

namespace tilerun::ir {

// The value whose memory `value` is in: a reshape moves no data.
template <typename V>  // Value, const or not.
V* BaseOf(V* value) {
  while (const Op* reshape = ProducerIf(value, Opcode::kReshape)) value = reshape->operands[0];
  return value;
}

// How many of its first operands the op updates.
inline size_t UpdatedArrayCount(const Op& op) {
  return KindOf(op.opcode) == OpKind::kUpdate ? op.results.size() : 0;
}

// The op that a region applies to its two arguments, if it does nothing else.
std::optional<Opcode> SoleBinaryOp(const Block& region);

// Whether each element of the op's results is one of its operands' elements, but for the sign.
bool PassesValuesOn(const Op& op);

// Whether the op's results are there without any work.
bool NeedsNoStep(const Op& op);

// As Program::is_host_work, for a program without side effects on that many devices.
bool IsHostWork(const Block& main, int device_count);

}  // namespace tilerun::ir
