#pragma once

#include "absl/functional/function_ref.h"
#include "compiler/ir/builder.h"

namespace tilerun::passes {

// Gives each result of a barrier the value that `pass_on` makes of its operand.
void ReplaceBarriers(ir::Block& main,
                     absl::FunctionRef<ir::Value*(ir::Builder&, ir::Value*)> pass_on);

}  // namespace tilerun::passes
