#include "targets/cpu/codegen/conversions.h"

#include <cmath>

namespace tilerun::codegen {
namespace {

using llvm::ConstantFP;
using llvm::ConstantInt;
using llvm::IRBuilderBase;
using llvm::Value;

llvm::Type* LanesLike(const Value* x, llvm::Type* element) {
  return x->getType()->getWithNewType(element);
}

Value* WidenToF32(IRBuilderBase& b, Value* bits, ElementType from) {
  llvm::Type* single = LanesLike(bits, b.getFloatTy());
  if (from == ElementType::kF16) {
    return b.CreateFPExt(b.CreateBitCast(bits, LanesLike(bits, b.getHalfTy())), single);
  }
  return b.CreateBitCast(b.CreateShl(b.CreateZExt(bits, LanesLike(bits, b.getInt32Ty())), 16),
                         single);
}

Value* NarrowFromF32(IRBuilderBase& b, Value* x, ElementType to) {
  if (to == ElementType::kF16) return AsBits(b, b.CreateFPTrunc(x, LanesLike(x, b.getHalfTy())));
  Value* bits = AsBits(b, x);
  Value* tie_break = b.CreateAnd(b.CreateLShr(bits, 16), 1);
  Value* rounded =
      b.CreateAdd(b.CreateAdd(bits, ConstantInt::get(bits->getType(), 0x7FFF)), tie_break);
  Value* is_nan = b.CreateFCmpUNO(x, x);
  Value* kept = b.CreateSelect(is_nan, b.CreateOr(bits, 0x400000), rounded);
  return b.CreateTrunc(b.CreateLShr(kept, 16), LanesLike(x, b.getInt16Ty()));
}

// Truncates, and marks an inexact result in its last bit. A second rounding, to fewer bits, then
// gives what a single one would.
Value* RoundToOddF32(IRBuilderBase& b, Value* x) {
  Value* nearest = b.CreateFPTrunc(x, LanesLike(x, b.getFloatTy()));
  Value* back = b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, b.CreateFPExt(nearest, x->getType()));
  Value* size = b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x);
  Value* bits = AsBits(b, nearest);
  bits = b.CreateSub(bits, b.CreateZExt(b.CreateFCmpOGT(back, size), bits->getType()));
  bits = b.CreateOr(bits, b.CreateZExt(b.CreateFCmpONE(back, size), bits->getType()));
  return b.CreateBitCast(bits, nearest->getType());
}

Value* SaturateToInteger(IRBuilderBase& b, Value* x, ElementType to) {
  const int width = BitWidth(to);
  const bool is_signed = IsSigned(to);
  llvm::Type* type = LanesLike(x, b.getIntNTy(width));
  const double end = std::ldexp(1.0, is_signed ? width - 1 : width);
  Value* low = ConstantFP::get(x->getType(), is_signed ? -end : 0.0);
  Value* high = ConstantFP::get(x->getType(), end);
  Value* above_low = b.CreateFCmpOGT(x, low);
  Value* in_range = b.CreateAnd(above_low, b.CreateFCmpOLT(x, high));
  Value* safe = b.CreateSelect(in_range, x, ConstantFP::get(x->getType(), 0.0));
  Value* result = is_signed ? b.CreateFPToSI(safe, type) : b.CreateFPToUI(safe, type);
  const llvm::APInt greatest =
      is_signed ? llvm::APInt::getSignedMaxValue(width) : llvm::APInt::getMaxValue(width);
  result = b.CreateSelect(b.CreateFCmpOGE(x, high), ConstantInt::get(type, greatest), result);
  if (!is_signed) return result;
  return b.CreateSelect(b.CreateFCmpOLE(x, low), ConstantInt::get(type, ~greatest), result);
}

}  // namespace

llvm::Type* RegisterType(IRBuilderBase& b, ElementType type) {
  if (type == ElementType::kF32) return b.getFloatTy();
  if (type == ElementType::kF64) return b.getDoubleTy();
  return b.getIntNTy(BitWidth(type));
}

llvm::Type* MemoryType(IRBuilderBase& b, ElementType type) {
  return type == ElementType::kPred ? b.getInt8Ty() : RegisterType(b, type);
}

llvm::Constant* ConstantFromBits(IRBuilderBase& b, ElementType type, uint64_t bits) {
  if (type == ElementType::kPred) return b.getInt1(bits != 0);
  return llvm::ConstantExpr::getBitCast(b.getIntN(BitWidth(type), bits), RegisterType(b, type));
}

Value* EmitConvert(IRBuilderBase& b, Value* x, ElementType from, ElementType to) {
  if (from == to) return x;
  if (ComputeType(from) != from) {
    return EmitConvert(b, WidenToF32(b, x, from), ElementType::kF32, to);
  }
  if (ComputeType(to) != to) {
    const bool once = from == ElementType::kF64 && to == ElementType::kF16;
    return NarrowFromF32(b, once ? RoundToOddF32(b, x) : EmitConvert(b, x, from, ElementType::kF32),
                         to);
  }
  if (to == ElementType::kPred) {
    if (IsFloat(from)) return b.CreateFCmpUNE(x, ConstantFP::get(x->getType(), 0.0));
    return b.CreateIsNotNull(x);
  }
  llvm::Type* type = LanesLike(x, RegisterType(b, to));
  if (IsFloat(from)) return IsFloat(to) ? b.CreateFPCast(x, type) : SaturateToInteger(b, x, to);
  if (!IsFloat(to)) return b.CreateIntCast(x, type, IsSigned(from));
  return IsSigned(from) ? b.CreateSIToFP(x, type) : b.CreateUIToFP(x, type);
}

}  // namespace tilerun::codegen
