#pragma once

#include <llvm/IR/IRBuilder.h>

#include "targets/cpu/codegen/kernel_emitter.h"
#include "targets/cpu/vectorizer/routine.h"

namespace tilerun::codegen {

// Emits a routine where `b` stands. `buffers` are pointers to its inputs, then its outputs.
void EmitRoutine(llvm::IRBuilderBase& b, const vectorizer::Routine& routine,
                 llvm::ArrayRef<llvm::Value*> buffers, StepRange steps = {});

}  // namespace tilerun::codegen
