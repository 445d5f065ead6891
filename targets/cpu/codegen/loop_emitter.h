#pragma once

#include <llvm/IR/IRBuilder.h>

#include <span>

#include "targets/cpu/codegen/loop_plan.h"

namespace tilerun::codegen {

// Emits the body of a LoopFunction. `allocations` gives each buffer's allocation.
void EmitLoop(llvm::IRBuilderBase& b, const LoopPlan& plan, std::span<const int> allocations,
              llvm::Value* context);

}  // namespace tilerun::codegen
