#include "targets/cpu/codegen/byte_floats.h"

#include <cmath>
#include <cstdint>

#include "compiler/eval/narrow_floats.h"
#include "targets/cpu/codegen/conversions.h"

namespace tilerun::codegen {
namespace {

using eval::FloatFormat;
using llvm::IRBuilderBase;
using llvm::Value;

constexpr int kF32MantissaBits = 23;
constexpr int kF32Bias = 127;
constexpr uint32_t kF32Sign = 0x8000'0000;
constexpr uint32_t kF32Infinity = 0x7f80'0000;
constexpr uint32_t kF32Nan = 0x7fc0'0000;
constexpr uint32_t kHalfExponentStep = 1U << (kF32MantissaBits - 1);
constexpr uint32_t kE8M0Nan = 0xff;

// Works on lanes of 32 bits, which hold either a code or the bits of an f32. Magnitudes are
// compared as signed numbers, which takes vector units one instruction.
class Codec {
 public:
  Codec(IRBuilderBase& b, const Value* like)
      : b_(b),
        integers_(like->getType()->getWithNewType(b.getInt32Ty())),
        floats_(like->getType()->getWithNewType(b.getFloatTy())) {}

  Value* Decode(const FloatFormat& format, Value* byte) const {
    const int shift = kF32MantissaBits - format.mantissa_bits;
    Value* code = b_.CreateAnd(byte, format.sign() - 1);
    Value* fields = b_.CreateShl(code, shift);
    Value* subnormal = b_.CreateFMul(b_.CreateSIToFP(code, floats_),
                                     PowerOfTwo(1 - format.bias - format.mantissa_bits));
    Value* bits = b_.CreateSelect(b_.CreateICmpSLT(code, Int(1U << format.mantissa_bits)),
                                  AsBits(b_, subnormal), b_.CreateAdd(fields, Rebias(format)));
    if (format.largest < format.sign() - 1) {
      Value* special = b_.CreateOr(fields, format.has_infinity() ? kF32Infinity : kF32Nan);
      bits = b_.CreateSelect(b_.CreateICmpSGT(code, Int(format.largest)), special, bits);
    }
    if (format.sign_shift() < 8) {
      bits =
          b_.CreateOr(bits, b_.CreateAnd(b_.CreateShl(byte, 31 - format.sign_shift()), kF32Sign));
    }
    if (format.has_negative_zero()) return bits;
    return b_.CreateSelect(b_.CreateICmpEQ(bits, Int(kF32Sign)), Int(kF32Nan), bits);
  }

  Value* Encode(const FloatFormat& format, Value* bits) const {
    const int shift = kF32MantissaBits - format.mantissa_bits;
    Value* magnitude = b_.CreateAnd(bits, ~kF32Sign);
    // The last place of this number is worth one subnormal step, so adding to it rounds.
    Value* aligner = PowerOfTwo(1 - format.bias + shift);
    Value* aligned = b_.CreateFAdd(b_.CreateBitCast(magnitude, floats_), aligner);
    Value* subnormal = b_.CreateSub(AsBits(b_, aligned), AsBits(b_, aligner));

    Value* rebiased = b_.CreateSub(magnitude, Rebias(format));
    Value* tie_break = b_.CreateAnd(b_.CreateLShr(rebiased, shift), 1);
    Value* raised = b_.CreateAdd(b_.CreateAdd(rebiased, Int((1U << (shift - 1)) - 1)), tie_break);
    Value* is_subnormal = b_.CreateICmpSLT(magnitude, AsBits(b_, PowerOfTwo(1 - format.bias)));
    Value* code = b_.CreateSelect(is_subnormal, subnormal, b_.CreateLShr(raised, shift));
    // The code of an overflow is the largest or the next.
    code = b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, code, Int(format.overflow));

    Value* is_nan = b_.CreateICmpSGT(magnitude, Int(kF32Infinity));
    if (format.sign_shift() == 8) {
      is_nan = b_.CreateOr(is_nan, b_.CreateICmpUGT(bits, Int(kF32Sign)));
    }
    if (format.nan != format.overflow || format.sign_shift() == 8) {
      code = b_.CreateSelect(is_nan, Int(format.nan), code);
    }
    Value* sign = b_.CreateAnd(b_.CreateLShr(bits, 31 - format.sign_shift()), format.sign());
    if (!format.has_negative_zero()) sign = b_.CreateSelect(b_.CreateIsNull(code), Int(0), sign);
    return b_.CreateOr(code, sign);
  }

  Value* DecodeE8M0(Value* byte) const {
    Value* is_end = b_.CreateOr(b_.CreateIsNull(byte), b_.CreateICmpEQ(byte, Int(kE8M0Nan)));
    return b_.CreateOr(b_.CreateShl(byte, kF32MantissaBits),
                       b_.CreateSelect(is_end, Int(kHalfExponentStep), Int(0)));
  }

  Value* EncodeE8M0(Value* bits) const {
    Value* rounded = b_.CreateLShr(b_.CreateAdd(bits, Int(kHalfExponentStep)), kF32MantissaBits);
    Value* code = b_.CreateSelect(b_.CreateICmpSGT(bits, Int(kHalfExponentStep)), rounded, Int(0));
    Value* is_positive_and_finite =
        b_.CreateAnd(b_.CreateICmpSGT(bits, Int(0)), b_.CreateICmpSLT(bits, Int(kF32Infinity)));
    return b_.CreateSelect(is_positive_and_finite, code, Int(kE8M0Nan));
  }

 private:
  Value* Int(uint32_t value) const { return llvm::ConstantInt::get(integers_, value); }
  Value* PowerOfTwo(int exponent) const {
    return llvm::ConstantFP::get(floats_, std::ldexp(1.0, exponent));
  }
  Value* Rebias(const FloatFormat& format) const {
    return Int((kF32Bias - format.bias) << kF32MantissaBits);
  }

  IRBuilderBase& b_;
  llvm::Type* integers_;
  llvm::Type* floats_;
};

}  // namespace

Value* DecodeByteFloat(IRBuilderBase& b, Value* byte, ElementType type) {
  const Codec codec(b, byte);
  byte = b.CreateZExt(byte, byte->getType()->getWithNewBitWidth(32));
  Value* bits = type == ElementType::kF8E8M0FNU ? codec.DecodeE8M0(byte)
                                                : codec.Decode(eval::FormatOf(type), byte);
  return b.CreateBitCast(bits, bits->getType()->getWithNewType(b.getFloatTy()));
}

Value* EncodeByteFloat(IRBuilderBase& b, Value* x, ElementType type) {
  const IRBuilderBase::FastMathFlagGuard restore(b);
  b.clearFastMathFlags();
  const Codec codec(b, x);
  Value* bits = AsBits(b, x);
  Value* code = type == ElementType::kF8E8M0FNU ? codec.EncodeE8M0(bits)
                                                : codec.Encode(eval::FormatOf(type), bits);
  return b.CreateTrunc(code, code->getType()->getWithNewBitWidth(8));
}

}  // namespace tilerun::codegen
