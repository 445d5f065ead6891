// The float types of 8 bits or fewer, to and from f32. Results have the same bits as those of
// compiler/eval/narrow_floats.h.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "base/element_type.h"

namespace tilerun::codegen {

llvm::Value* DecodeByteFloat(llvm::IRBuilderBase& b, llvm::Value* byte, ElementType type);
llvm::Value* EncodeByteFloat(llvm::IRBuilderBase& b, llvm::Value* x, ElementType type);

}  // namespace tilerun::codegen
