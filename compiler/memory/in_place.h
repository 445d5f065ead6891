// Which values can share memory.
#pragma once

#include <optional>

#include "compiler/ir/ir.h"

namespace tilerun::memory {

// The operand that an op makes one result from by updating it, if any. For a case that is a wish;
// any other op needs the operand's contents in the result's memory before it runs.
std::optional<int> UpdatedOperand(const ir::Op& op, int result);

// The value whose memory a chain of reshapes and updates leaves `value` in.
const ir::Value* HomeOf(const ir::Value* value);

}  // namespace tilerun::memory
