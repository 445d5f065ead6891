#pragma once

#include <span>

#include "compiler/ir/opcode.h"

namespace llvm {
class IRBuilderBase;
class Value;
}  // namespace llvm

namespace tilerun::codegen {

// A function of math/functions.h on f32 or f64.
llvm::Value* EmitMathFunction(llvm::IRBuilderBase& b, ir::Opcode opcode,
                              std::span<llvm::Value* const> operands);

}  // namespace tilerun::codegen
