// What it takes to split a reduction or a scatter into partial results.
#pragma once

#include <optional>

#include "compiler/ir/builder.h"

namespace tilerun::ir {

// The region's one op, if partial results can be combined with it in any order, and it has an
// identity in the region's type.
std::optional<Opcode> ReducibleOpcode(const Block& region);

// The scalar that such an op leaves every value unchanged with.
Value* IdentityOf(Opcode opcode, ElementType type, Builder& builder);

}  // namespace tilerun::ir
