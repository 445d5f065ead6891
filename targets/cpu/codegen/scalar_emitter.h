// Elementwise ops in LLVM IR. Operands all have the same number of lanes. No op traps, whatever its
// operands, so a kernel may compute lanes that it then discards.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "compiler/ir/ir.h"
#include "compiler/loops/scalar_op.h"

namespace tilerun::codegen {

using LlvmValues = llvm::SmallVector<llvm::Value*, 4>;

// CodeGenerator sets this flag for `fast_math` alone.
inline bool IsFastMath(const llvm::IRBuilderBase& b) {
  return b.getFastMathFlags().noSignedZeros();
}

llvm::Value* EmitScalarOp(llvm::IRBuilderBase& b, const loops::ScalarOp& op,
                          llvm::ArrayRef<llvm::Value*> operands);

// Signed integers that order as the floats do in IEEE 754's total order. It is its own inverse.
llvm::Value* TotalOrderKey(llvm::IRBuilderBase& b, llvm::Value* x);

// Applies a region on scalars to each lane.
LlvmValues EmitRegion(llvm::IRBuilderBase& b, const ir::Block& region,
                      llvm::ArrayRef<llvm::Value*> arguments);

// The scalar that a binary op leaves any other unchanged with, or null.
llvm::Value* IdentityOf(llvm::IRBuilderBase& b, ir::Opcode opcode, ElementType type);

// Exactly what rounding took from `sum`, which is x + y in f32 or f64.
llvm::Value* LostInSum(llvm::IRBuilderBase& b, llvm::Value* x, llvm::Value* y, llvm::Value* sum);

}  // namespace tilerun::codegen
