// The windows of an update: the elements that a scatter or a dynamic_update_slice changes.
#pragma once

#include "compiler/ir/builder.h"

namespace tilerun::passes {

// The operand that has one element for each of them. `update` must have one result.
ir::Value* UpdatesOf(const ir::Op& update);

// Those elements of `array`, which has the dimensions of the updated one. A window that a scatter
// drops holds other elements.
ir::Value* ReadWindows(ir::Builder& b, const ir::Op& update, ir::Value* array);

// `array`, with `windows` in place of those elements.
ir::Value* WriteWindows(ir::Builder& b, const ir::Op& update, ir::Value* array, ir::Value* windows);

// Whether the update ignores the elements that were there.
bool Overwrites(const ir::Op& update);

}  // namespace tilerun::passes
