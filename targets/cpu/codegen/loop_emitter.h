#pragma once

#include <llvm/IR/IRBuilder.h>

#include "targets/cpu/codegen/loop_plan.h"

namespace tilerun::codegen {

// Emits the body of a LoopFunction.
void EmitLoop(llvm::IRBuilderBase& b, const LoopPlan& plan, llvm::Value* context);

}  // namespace tilerun::codegen
