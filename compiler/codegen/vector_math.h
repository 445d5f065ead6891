#pragma once

#include "compiler/ir/opcode.h"

namespace llvm {
class IRBuilderBase;
class Value;
}  // namespace llvm

namespace tilerun::codegen {

// A function of math/functions.h on f32 or f64. One of a single argument ignores `y`.
llvm::Value* EmitMathFunction(llvm::IRBuilderBase& b, ir::Opcode opcode, llvm::Value* x,
                              llvm::Value* y);

}  // namespace tilerun::codegen
