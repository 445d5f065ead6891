// How element types look in LLVM, and conversions between them.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "base/element_type.h"

namespace tilerun::codegen {

// In registers a pred is an i1, and f16 and bf16 are their 16 bits, so that moving them is exact.
llvm::Type* RegisterType(llvm::IRBuilderBase& b, ElementType type);
llvm::Type* MemoryType(llvm::IRBuilderBase& b, ElementType type);

llvm::Constant* ConstantFromBits(llvm::IRBuilderBase& b, ElementType type, uint64_t bits);

// As XLA:CPU: floats round to nearest even, and saturate to integers, with NaN as 0.
llvm::Value* EmitConvert(llvm::IRBuilderBase& b, llvm::Value* x, ElementType from, ElementType to);

// The type in which arithmetic on `type` is done.
inline ElementType ComputeType(ElementType type) {
  return IsFloat(type) && BitWidth(type) == 16 ? ElementType::kF32 : type;
}

// Of a float type that kernels compute with.
inline int MantissaBits(ElementType type) {
  if (BitWidth(type) == 16) return type == ElementType::kF16 ? 10 : 7;
  return type == ElementType::kF32 ? 23 : 52;
}

// The same bits, as integers.
inline llvm::Value* AsBits(llvm::IRBuilderBase& b, llvm::Value* x) {
  llvm::Type* type = x->getType();
  return b.CreateBitCast(x, type->getWithNewType(b.getIntNTy(type->getScalarSizeInBits())));
}

}  // namespace tilerun::codegen
