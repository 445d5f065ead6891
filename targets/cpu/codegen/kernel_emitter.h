#pragma once

#include <llvm/IR/IRBuilder.h>

#include "compiler/loops/kernel.h"

namespace tilerun::codegen {

// The steps [begin, end) of a kernel, as i64 values. Null for all of them.
struct StepRange {
  llvm::Value* begin = nullptr;
  llvm::Value* end = nullptr;
};

// Emits a vectorised kernel where `b` stands. `buffers` are pointers to its inputs, then its
// outputs.
void EmitKernel(llvm::IRBuilderBase& b, const loops::Kernel& kernel,
                llvm::ArrayRef<llvm::Value*> buffers, StepRange steps = {});

}  // namespace tilerun::codegen
