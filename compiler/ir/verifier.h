#pragma once

#include <span>

#include "absl/status/status.h"
#include "base/export.h"
#include "compiler/ir/ir.h"

namespace tilerun::ir {

// How deep regions may nest in a user's program, and once passes have put fusions and loops of
// their own inside. Passes recurse into regions, so this bounds the stack.
inline constexpr int kMaxImportedRegionDepth = 100;
inline constexpr int kMaxRegionDepth = kMaxImportedRegionDepth + 16;

// Checks that values are defined before their uses and in the same block, and that each op has the
// operands, attributes, regions and result shapes that it must. Code that runs or rewrites verified
// IR need check none of this again. The error names the op and the user's line.
TILERUN_API absl::Status Verify(const Block& block, int max_depth = kMaxRegionDepth);

// The lists among the attributes that an op must have.
std::span<const Attr> ListAttributesOf(Opcode opcode);

}  // namespace tilerun::ir
