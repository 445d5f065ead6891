#include "targets/cpu/codegen/conversions.h"

#include <cmath>

#include "targets/cpu/codegen/byte_floats.h"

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
  if (BitWidth(from) <= 8) return DecodeByteFloat(b, bits, from);
  llvm::Type* single = LanesLike(bits, b.getFloatTy());
  if (from == ElementType::kF16) {
    return b.CreateFPExt(b.CreateBitCast(bits, LanesLike(bits, b.getHalfTy())), single);
  }
  return b.CreateBitCast(b.CreateShl(b.CreateZExt(bits, LanesLike(bits, b.getInt32Ty())), 16),
                         single);
}

Value* UpperHalf(IRBuilderBase& b, Value* bits) {
  return b.CreateTrunc(b.CreateLShr(bits, 16), LanesLike(bits, b.getInt16Ty()));
}

// To nearest even. A NaN with bits in its lower half may become a number.
Value* RoundUpperHalf(IRBuilderBase& b, Value* x) {
  Value* bits = AsBits(b, x);
  Value* tie_break = b.CreateAnd(b.CreateLShr(bits, 16), 1);
  return b.CreateAdd(b.CreateAdd(bits, ConstantInt::get(bits->getType(), 0x7FFF)), tie_break);
}

Value* NarrowFromF32(IRBuilderBase& b, Value* x, ElementType to) {
  if (BitWidth(to) <= 8) return EncodeByteFloat(b, x, to);
  if (to == ElementType::kF16) return AsBits(b, b.CreateFPTrunc(x, LanesLike(x, b.getHalfTy())));
  Value* is_nan = b.CreateFCmpUNO(x, x);
  Value* quiet = b.CreateOr(AsBits(b, x), 0x400000);
  return UpperHalf(b, b.CreateSelect(is_nan, quiet, RoundUpperHalf(b, x)));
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

// To an s32 in the range of `to`, whose ends every float type holds exactly.
Value* ClampToShortInteger(IRBuilderBase& b, Value* x, ElementType to) {
  const double end = std::ldexp(1.0, BitWidth(to) - IsSigned(to));
  Value* low = ConstantFP::get(x->getType(), IsSigned(to) ? -end : 0.0);
  Value* high = ConstantFP::get(x->getType(), end - 1);
  if (IsSigned(to)) x = b.CreateSelect(b.CreateFCmpORD(x, x), x, ConstantFP::get(x->getType(), 0));
  x = b.CreateSelect(b.CreateFCmpOGT(x, low), x, low);
  x = b.CreateSelect(b.CreateFCmpOLT(x, high), x, high);
  return b.CreateFPToSI(x, LanesLike(x, b.getInt32Ty()));
}

Value* SaturateToInteger(IRBuilderBase& b, Value* x, ElementType to) {
  const int width = BitWidth(to);
  if (width < 32) return EmitConvert(b, ClampToShortInteger(b, x, to), ElementType::kS32, to);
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
  return type == ElementType::kPred ? b.getInt1Ty() : b.getIntNTy(8 * ByteWidth(type));
}

llvm::Type* MemoryType(IRBuilderBase& b, ElementType type) {
  return type == ElementType::kPred ? b.getInt8Ty() : RegisterType(b, type);
}

llvm::Constant* ConstantFromBits(IRBuilderBase& b, ElementType type, uint64_t bits) {
  if (type == ElementType::kPred) return b.getInt1(bits != 0);
  return llvm::ConstantExpr::getBitCast(b.getIntN(8 * ByteWidth(type), bits),
                                        RegisterType(b, type));
}

Value* ExtendLowBits(IRBuilderBase& b, Value* x, int bits, bool is_signed) {
  const unsigned width = x->getType()->getScalarSizeInBits();
  if (!is_signed) return b.CreateAnd(x, llvm::APInt::getLowBitsSet(width, bits));
  return b.CreateAShr(b.CreateShl(x, width - bits), width - bits);
}

Value* NarrowBf16Result(IRBuilderBase& b, ir::Opcode opcode, Value* x) {
  using enum ir::Opcode;
  if (opcode == kMaximum || opcode == kMinimum) return UpperHalf(b, AsBits(b, x));
  // The NaN of one instruction is an operand's or the default one, so its lower half is zero.
  const bool is_one_instruction = opcode == kAdd || opcode == kSubtract || opcode == kMultiply ||
                                  opcode == kDivide || opcode == kSqrt;
  return is_one_instruction ? UpperHalf(b, RoundUpperHalf(b, x))
                            : NarrowFromF32(b, x, ElementType::kBF16);
}

Value* EmitConvert(IRBuilderBase& b, Value* x, ElementType from, ElementType to) {
  if (from == to) return x;
  if (ComputeType(from) != from) {
    if (IsFloat(from)) return EmitConvert(b, WidenToF32(b, x, from), ElementType::kF32, to);
    // Vector units shift bytes slowly, so the sign is extended last.
    const bool widens = IsFloat(to) || BitWidth(to) > 8;
    const ElementType wide = widens ? ElementType::kS32 : ComputeType(from);
    x = b.CreateZExt(x, LanesLike(x, RegisterType(b, wide)));
    return EmitConvert(b, ExtendLowBits(b, x, BitWidth(from), IsSigned(from)), wide, to);
  }
  if (ComputeType(to) != to && !IsFloat(to)) {
    if (IsFloat(from)) return SaturateToInteger(b, x, to);
    return ExtendLowBits(b, EmitConvert(b, x, from, ComputeType(to)), BitWidth(to), false);
  }
  if (ComputeType(to) != to) {
    const bool once = from == ElementType::kF64 && to != ElementType::kBF16;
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
