#include "targets/cpu/codegen/scalar_emitter.h"

#include <llvm/ADT/DenseMap.h>

#include <array>
#include <limits>
#include <utility>

#include "compiler/eval/narrow_floats.h"
#include "targets/cpu/codegen/conversions.h"
#include "targets/cpu/codegen/lanes.h"
#include "targets/cpu/codegen/vector_math.h"

namespace tilerun::codegen {
namespace {

using ir::Opcode;
using llvm::APInt;
using llvm::CmpInst;
using llvm::ConstantFP;
using llvm::ConstantInt;
using llvm::IRBuilderBase;
using llvm::Value;
using loops::ScalarOp;
namespace Intrinsic = llvm::Intrinsic;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

unsigned WidthOf(const Value* x) { return x->getType()->getScalarSizeInBits(); }

Value* Integer(const Value* like, int64_t value) {
  return ConstantInt::get(like->getType(), APInt(64, value).trunc(WidthOf(like)));
}

Value* EmitCompare(IRBuilderBase& b, const ScalarOp& op, Value* x, Value* y) {
  // By ir::Direction.
  constexpr std::array kFloat = {CmpInst::FCMP_OEQ, CmpInst::FCMP_UNE, CmpInst::FCMP_OGE,
                                 CmpInst::FCMP_OGT, CmpInst::FCMP_OLE, CmpInst::FCMP_OLT};
  constexpr std::array kSigned = {CmpInst::ICMP_EQ,  CmpInst::ICMP_NE,  CmpInst::ICMP_SGE,
                                  CmpInst::ICMP_SGT, CmpInst::ICMP_SLE, CmpInst::ICMP_SLT};
  constexpr std::array kUnsigned = {CmpInst::ICMP_EQ,  CmpInst::ICMP_NE,  CmpInst::ICMP_UGE,
                                    CmpInst::ICMP_UGT, CmpInst::ICMP_ULE, CmpInst::ICMP_ULT};
  const auto direction = static_cast<size_t>(op.direction);
  const ElementType type = op.operand_type;
  const bool by_bits = IsFloat(type) && op.total_order;
  const auto key = [&](Value* value) {
    if (!by_bits || BitWidth(type) <= 8) value = EmitConvert(b, value, type, ComputeType(type));
    return by_bits ? TotalOrderKey(b, value) : value;
  };
  const auto& predicates = by_bits || IsSigned(type) ? kSigned : IsFloat(type) ? kFloat : kUnsigned;
  Value* first = key(x);
  return b.CreateCmp(predicates[direction], first, key(y));
}

// On the bits of any float type.
Value* EmitReducePrecision(IRBuilderBase& b, const ScalarOp& op, Value* x) {
  const int width = BitWidth(op.type);
  const int mantissa_bits = MantissaBits(op.type);
  const int exponent_bits = width - 1 - mantissa_bits;
  const auto exponent = [&](int64_t biased) {
    return Integer(AsBits(b, x), biased << mantissa_bits);
  };
  Value* bits = AsBits(b, x);
  Value* infinity = exponent((1 << exponent_bits) - 1);
  Value* sign = b.CreateAnd(bits, APInt::getSignMask(width));
  Value* size = b.CreateXor(bits, sign);
  Value* is_nan = b.CreateICmpUGT(size, infinity);
  if (const int dropped = mantissa_bits - op.mantissa_bits; dropped > 0) {
    Value* tie_break = b.CreateAnd(b.CreateLShr(size, dropped), 1);
    size =
        b.CreateAdd(b.CreateAdd(size, Integer(size, (int64_t{1} << (dropped - 1)) - 1)), tie_break);
    size = b.CreateAnd(size, APInt::getHighBitsSet(width, width - dropped));
  }
  if (op.exponent_bits < exponent_bits) {
    const int64_t bias = (1 << (exponent_bits - 1)) - 1;
    const int64_t reach = (1 << (op.exponent_bits - 1)) - 1;
    size = b.CreateSelect(b.CreateICmpUGE(size, exponent(bias + reach + 1)), infinity, size);
    size = b.CreateSelect(b.CreateICmpULT(size, exponent(bias - reach + 1)), exponent(0), size);
  }
  return b.CreateBitCast(b.CreateSelect(is_nan, bits, b.CreateOr(size, sign)), x->getType());
}

// Fewer exponent bits than the type's own are all that limits the range.
Value* EmitReducePrecisionOfByte(IRBuilderBase& b, ScalarOp op, Value* x) {
  const ElementType type = std::exchange(op.type, ElementType::kF32);
  if (op.exponent_bits >= eval::ExponentBits(type)) op.exponent_bits = eval::ExponentBits(op.type);
  return EmitConvert(b, EmitReducePrecision(b, op, EmitConvert(b, x, type, op.type)), op.type,
                     type);
}

// With fast_math, lets LLVM refine the hardware's estimate in place of a root and a division.
Value* EmitRsqrt(IRBuilderBase& b, Value* x) {
  if (!IsFastMath(b)) return EmitMathFunction(b, Opcode::kRsqrt, {&x, 1});
  const IRBuilderBase::FastMathFlagGuard restore(b);
  b.getFastMathFlags().setAllowReciprocal();
  b.getFastMathFlags().setApproxFunc();
  return b.CreateFDiv(ConstantFP::get(x->getType(), 1), b.CreateUnaryIntrinsic(Intrinsic::sqrt, x));
}

// NaN wins and -0 is less than 0, in fewer instructions than llvm.minimum takes on x86. The two
// selects differ only for zeros and NaNs, where merging their bits gives the answer.
Value* EmitExtremum(IRBuilderBase& b, bool greatest, Value* x, Value* y) {
  const auto pick = [&](Value* first, Value* second) {
    const auto better = greatest ? CmpInst::FCMP_OGT : CmpInst::FCMP_OLT;
    return b.CreateSelect(b.CreateFCmp(better, first, second), first, second);
  };
  if (IsFastMath(b)) return pick(x, y);
  if (llvm::isa<llvm::Constant>(x) || llvm::isa<llvm::Constant>(y)) {
    return greatest ? b.CreateMaximum(x, y) : b.CreateMinimum(x, y);
  }
  Value* one = AsBits(b, pick(x, y));
  Value* other = AsBits(b, pick(y, x));
  if (!greatest) return b.CreateBitCast(b.CreateOr(one, other), x->getType());
  Value* nan = b.CreateSExt(b.CreateFCmpUNO(x, y), one->getType());
  Value* quiet_nan = b.CreateAnd(nan, APInt::getSignedMaxValue(WidthOf(x)));
  return b.CreateBitCast(b.CreateOr(b.CreateAnd(one, other), quiet_nan), x->getType());
}

// A narrow result is first rounded to odd in f32, so that narrowing it is like rounding once.
Value* EmitFma(IRBuilderBase& b, ElementType type, llvm::ArrayRef<Value*> operands) {
  const ElementType wide = ComputeType(type);
  Value* x = EmitConvert(b, operands[0], type, wide);
  Value* y = EmitConvert(b, operands[1], type, wide);
  Value* z = EmitConvert(b, operands[2], type, wide);
  Value* sum = b.CreateIntrinsic(Intrinsic::fma, {x->getType()}, {x, y, z});
  if (wide == type) return sum;
  Value* lost = LostInSum(b, b.CreateFMul(x, y), z, sum);  // The product is exact.
  Value* bits = AsBits(b, sum);
  Value* was_rounded_up = b.CreateLShr(b.CreateXor(bits, AsBits(b, lost)), 31);
  Value* odd = b.CreateBitCast(b.CreateOr(b.CreateSub(bits, was_rounded_up), 1), x->getType());
  Value* inexact = b.CreateFCmpONE(lost, ConstantFP::get(x->getType(), 0));
  return EmitConvert(b, b.CreateSelect(inexact, odd, sum), wide, type);
}

Value* EmitFloatOp(IRBuilderBase& b, Opcode opcode, const LlvmValues& operands) {
  Value* x = operands.front();
  Value* y = operands.back();
  const auto real = [&](double value) { return ConstantFP::get(x->getType(), value); };
  switch (opcode) {
    case Opcode::kAdd:
      return b.CreateFAdd(x, y);
    case Opcode::kSubtract:
      return b.CreateFSub(x, y);
    case Opcode::kMultiply:
      return b.CreateFMul(x, y);
    case Opcode::kDivide:
      return b.CreateFDiv(x, y);
    case Opcode::kNegate:
      return b.CreateFNeg(x);
    case Opcode::kMaximum:
      return EmitExtremum(b, /*greatest=*/true, x, y);
    case Opcode::kMinimum:
      return EmitExtremum(b, /*greatest=*/false, x, y);
    case Opcode::kAbs:
      return b.CreateUnaryIntrinsic(Intrinsic::fabs, x);
    case Opcode::kCeil:
      return b.CreateUnaryIntrinsic(Intrinsic::ceil, x);
    case Opcode::kFloor:
      return b.CreateUnaryIntrinsic(Intrinsic::floor, x);
    case Opcode::kRoundNearestAfz:
      return b.CreateUnaryIntrinsic(Intrinsic::round, x);
    case Opcode::kRoundNearestEven:
      return b.CreateUnaryIntrinsic(Intrinsic::roundeven, x);
    case Opcode::kSqrt:
      return b.CreateUnaryIntrinsic(Intrinsic::sqrt, x);
    case Opcode::kRsqrt:
      return EmitRsqrt(b, x);
    case Opcode::kReal:
      return x;
    case Opcode::kImag:
      return real(0);
    case Opcode::kIsFinite:
      return b.CreateFCmpONE(b.CreateUnaryIntrinsic(Intrinsic::fabs, x), real(kInfinity));
    case Opcode::kSign: {
      Value* size = b.CreateSelect(b.CreateFCmpOEQ(x, real(0)), real(0), real(1));
      Value* sign = b.CreateBinaryIntrinsic(Intrinsic::copysign, size, x);
      return b.CreateSelect(b.CreateFCmpUNO(x, x), x, sign);
    }
    default: {
      // The functions depend on each of their roundings, and on signs of zero.
      const IRBuilderBase::FastMathFlagGuard restore(b);
      b.clearFastMathFlags();
      return EmitMathFunction(b, opcode, operands);
    }
  }
}

// As XLA:CPU: x / 0 has all bits set, x % 0 is x, and the least integer / -1 wraps.
Value* EmitDivision(IRBuilderBase& b, bool quotient, bool is_signed, Value* x, Value* y) {
  Value* by_zero = b.CreateIsNull(y);
  Value* traps = by_zero;
  if (is_signed) {
    Value* least = ConstantInt::get(x->getType(), APInt::getSignedMinValue(WidthOf(x)));
    Value* by_minus_one = b.CreateICmpEQ(y, Integer(y, -1));
    traps = b.CreateLogicalOr(by_zero, b.CreateLogicalAnd(by_minus_one, b.CreateICmpEQ(x, least)));
  }
  Value* divisor = b.CreateSelect(traps, Integer(y, 1), y);
  Value* result = nullptr;
  if (x->getType()->isVectorTy() && WidthOf(x) <= 32 && !llvm::isa<llvm::Constant>(y)) {
    // No vector instruction divides integers, but a float has the digits to do it exactly.
    const ElementType real = WidthOf(x) <= 16 ? ElementType::kF32 : ElementType::kF64;
    const ElementType type = is_signed ? ElementType::kS32 : ElementType::kU32;
    Value* above = EmitConvert(b, x, type, real);
    Value* ratio = b.CreateFDiv(above, EmitConvert(b, divisor, type, real));
    result = is_signed ? b.CreateFPToSI(ratio, x->getType()) : b.CreateFPToUI(ratio, x->getType());
    if (!quotient) result = b.CreateSub(x, b.CreateMul(result, divisor));
  } else if (quotient) {
    result = is_signed ? b.CreateSDiv(x, divisor) : b.CreateUDiv(x, divisor);
  } else {
    result = is_signed ? b.CreateSRem(x, divisor) : b.CreateURem(x, divisor);
  }
  return b.CreateSelect(by_zero, quotient ? Integer(x, -1) : x, result);
}

Value* EmitIntegerOp(IRBuilderBase& b, const ScalarOp& op, Value* x, Value* y) {
  const bool is_signed = IsSigned(op.type);
  const auto if_shift_fits = [&](Value* shifted) {
    return b.CreateSelect(b.CreateICmpULT(y, Integer(y, WidthOf(y))), shifted, Integer(x, 0));
  };
  switch (op.opcode) {
    case Opcode::kAdd:
      return op.type == ElementType::kPred ? b.CreateOr(x, y) : b.CreateAdd(x, y);
    case Opcode::kSubtract:
      return b.CreateSub(x, y);
    case Opcode::kMultiply:
      return b.CreateMul(x, y);
    case Opcode::kDivide:
      return EmitDivision(b, /*quotient=*/true, is_signed, x, y);
    case Opcode::kRemainder:
      return EmitDivision(b, /*quotient=*/false, is_signed, x, y);
    case Opcode::kNegate:
      return b.CreateNeg(x);
    case Opcode::kAnd:
      return b.CreateAnd(x, y);
    case Opcode::kOr:
      return b.CreateOr(x, y);
    case Opcode::kXor:
      return b.CreateXor(x, y);
    case Opcode::kNot:
      return b.CreateNot(x);
    case Opcode::kMaximum:
      return b.CreateBinaryIntrinsic(is_signed ? Intrinsic::smax : Intrinsic::umax, x, y);
    case Opcode::kMinimum:
      return b.CreateBinaryIntrinsic(is_signed ? Intrinsic::smin : Intrinsic::umin, x, y);
    case Opcode::kAbs:
      return is_signed ? b.CreateBinaryIntrinsic(Intrinsic::abs, x, b.getFalse()) : x;
    case Opcode::kSign: {
      Value* nonzero = b.CreateZExt(b.CreateIsNotNull(x), x->getType());
      return is_signed ? b.CreateOr(b.CreateAShr(x, WidthOf(x) - 1), nonzero) : nonzero;
    }
    case Opcode::kPopcnt:
      return b.CreateUnaryIntrinsic(Intrinsic::ctpop, x);
    case Opcode::kCountLeadingZeros:
      return b.CreateBinaryIntrinsic(Intrinsic::ctlz, x, b.getFalse());
    case Opcode::kShiftLeft:
      return if_shift_fits(b.CreateShl(x, y));
    case Opcode::kShiftRightLogical:
      return if_shift_fits(b.CreateLShr(x, y));
    case Opcode::kShiftRightArithmetic:
      return b.CreateAShr(x,
                          b.CreateBinaryIntrinsic(Intrinsic::umin, y, Integer(y, WidthOf(y) - 1)));
    default:
      TILERUN_UNREACHABLE("an op on integers has no generated form");
  }
}

// As on bytes, but for the ops that would see the bits above the type's own.
Value* EmitSubByteOp(IRBuilderBase& b, ScalarOp op, Value* x, Value* y) {
  const ElementType type = std::exchange(op.type, ComputeType(op.type));
  const int bits = BitWidth(type);
  const bool sees_bits = op.opcode == Opcode::kShiftRightLogical || op.opcode == Opcode::kPopcnt ||
                         op.opcode == Opcode::kCountLeadingZeros;
  const bool has_sign =
      op.opcode == Opcode::kShiftRightArithmetic || (IsSigned(type) && !sees_bits);
  x = ExtendLowBits(b, x, bits, has_sign);
  Value* result = EmitIntegerOp(b, op, x, EmitConvert(b, y, type, op.type));
  if (op.opcode == Opcode::kCountLeadingZeros) result = b.CreateSub(result, Integer(x, 8 - bits));
  return EmitConvert(b, result, op.type, type);
}

}  // namespace

Value* LostInSum(IRBuilderBase& b, Value* x, Value* y, Value* sum) {
  Value* kept_of_y = b.CreateFSub(sum, x);
  Value* lost_of_x = b.CreateFSub(x, b.CreateFSub(sum, kept_of_y));
  return b.CreateFAdd(lost_of_x, b.CreateFSub(y, kept_of_y));
}

Value* TotalOrderKey(IRBuilderBase& b, Value* x) {
  Value* bits = AsBits(b, x);
  return b.CreateXor(bits, b.CreateLShr(b.CreateAShr(bits, WidthOf(x) - 1), 1));
}

Value* EmitScalarOp(IRBuilderBase& b, const ScalarOp& op, llvm::ArrayRef<Value*> operands) {
  Value* x = operands.front();
  Value* y = operands.back();
  switch (op.opcode) {
    case Opcode::kSelect:
      return b.CreateSelect(x, operands[1], y);
    case Opcode::kCompare:
      return EmitCompare(b, op, x, y);
    case Opcode::kConvert:
      return EmitConvert(b, x, op.operand_type, op.type);
    case Opcode::kFma:
      return EmitFma(b, op.type, operands);
    case Opcode::kReducePrecision:
      return BitWidth(op.type) <= 8 ? EmitReducePrecisionOfByte(b, op, x)
                                    : EmitReducePrecision(b, op, x);
    case Opcode::kBitcastConvert:
      return b.CreateBitCast(x, x->getType()->getWithNewType(RegisterType(b, op.type)));
    default:
      break;
  }
  const ElementType wide = ComputeType(op.operand_type);
  if (!IsFloat(wide))
    return wide == op.type ? EmitIntegerOp(b, op, x, y) : EmitSubByteOp(b, op, x, y);
  LlvmValues widened;
  for (Value* operand : operands) {
    const bool repeats = operand == x && !widened.empty();
    widened.push_back(repeats ? widened[0] : EmitConvert(b, operand, op.operand_type, wide));
  }
  Value* result = EmitFloatOp(b, op.opcode, widened);
  if (op.type == ElementType::kBF16) return NarrowBf16Result(b, op.opcode, result);
  return EmitConvert(b, result, ComputeType(op.type), op.type);
}

LlvmValues EmitRegion(IRBuilderBase& b, const ir::Block& region, llvm::ArrayRef<Value*> arguments) {
  llvm::SmallDenseMap<const ir::Value*, Value*, 16> emitted;
  const auto find = [&](const ir::Values& values) {
    LlvmValues found;
    for (const ir::Value* value : values) found.push_back(emitted.at(value));
    return found;
  };
  for (const auto& argument : region.arguments)
    emitted[argument.get()] = arguments[argument->index];
  const std::vector<int> every_lane(LaneCount(arguments[0]), 0);
  for (const auto& op : region.ops) {
    const std::optional<ScalarOp> scalar = ScalarOp::From(*op);
    Value* result =
        scalar ? EmitScalarOp(b, *scalar, find(op->operands))
               : Shuffle(b, ConstantFromBits(b, op->shape().type, loops::BitsOf(op->literal())),
                         every_lane);
    emitted[op->result()] = result;
  }
  return find(region.results);
}

Value* IdentityOf(IRBuilderBase& b, Opcode opcode, ElementType type) {
  if (IsFloat(type)) {
    if (BitWidth(type) <= 8) return nullptr;  // It may have no infinity, and no zero.
    const auto real = [&](double value) {
      return EmitConvert(b, ConstantFP::get(b.getFloatTy(), value), ElementType::kF32, type);
    };
    if (opcode == Opcode::kAdd) return real(-0.0);
    if (opcode == Opcode::kMultiply) return real(1);
    if (opcode == Opcode::kMaximum) return real(-kInfinity);
    return opcode == Opcode::kMinimum ? real(kInfinity) : nullptr;
  }
  const int width = BitWidth(type);
  const APInt greatest =
      IsSigned(type) ? APInt::getSignedMaxValue(width) : APInt::getMaxValue(width);
  const auto integer = [&](const APInt& bits) {
    return ConstantFromBits(b, type, bits.getZExtValue());
  };
  switch (opcode) {
    case Opcode::kAdd:
    case Opcode::kOr:
    case Opcode::kXor:
      return integer(APInt(width, 0));
    case Opcode::kMultiply:
      return integer(APInt(width, 1));
    case Opcode::kAnd:
      return integer(APInt::getAllOnes(width));
    case Opcode::kMinimum:
      return integer(greatest);
    case Opcode::kMaximum:
      return integer(~greatest);
    default:
      return nullptr;
  }
}

}  // namespace tilerun::codegen
