// How element types look in LLVM, and conversions between them.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "base/element_type.h"
#include "compiler/ir/opcode.h"

namespace tilerun::codegen {

// In registers a pred is an i1. Floats narrower than f32 and integers narrower than a byte are the
// bytes that they are in memory, so that moving them is exact.
llvm::Type* RegisterType(llvm::IRBuilderBase& b, ElementType type);
llvm::Type* MemoryType(llvm::IRBuilderBase& b, ElementType type);

llvm::Constant* ConstantFromBits(llvm::IRBuilderBase& b, ElementType type, uint64_t bits);

// As XLA:CPU: floats round to nearest even, and saturate to integers, with NaN as 0.
llvm::Value* EmitConvert(llvm::IRBuilderBase& b, llvm::Value* x, ElementType from, ElementType to);

// The same for the f32 result of an op on widened bf16 operands, for which it can do less.
llvm::Value* NarrowBf16Result(llvm::IRBuilderBase& b, ir::Opcode opcode, llvm::Value* x);

// Fills each integer with zeros, or with copies of the sign, above its lowest `bits` bits.
llvm::Value* ExtendLowBits(llvm::IRBuilderBase& b, llvm::Value* x, int bits, bool is_signed);

// The type in which arithmetic on `type` is done.
inline ElementType ComputeType(ElementType type) {
  if (IsFloat(type)) return BitWidth(type) < 32 ? ElementType::kF32 : type;
  if (!IsInteger(type) || BitWidth(type) >= 8) return type;
  return IsSigned(type) ? ElementType::kS8 : ElementType::kU8;
}

// Of a float type of 16 bits or more.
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
