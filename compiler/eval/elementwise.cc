#include "compiler/eval/elementwise.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "absl/strings/str_format.h"
#include "compiler/eval/arithmetic.h"
#include "compiler/eval/compute_type.h"
#include "compiler/eval/convert.h"
#include "compiler/eval/narrow_floats.h"

namespace tilerun::eval {
namespace {

using ir::Attr;
using ir::Direction;
using ir::Opcode;

template <typename T>
void SelectLoop(LoopParameters, int64_t count, Inputs operands, std::byte* result) {
  const auto* condition = As<Pred>(operands[0]);
  const T* on_true = As<T>(operands[1]);
  const T* on_false = As<T>(operands[2]);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    // Reading both first spares a branch.
    const T x = on_true[i];
    const T y = on_false[i];
    As<T>(result)[i] = condition[i] != 0 ? x : y;
  }
}

Loop SelectLoopOfWidth(int width) {
  if (width == 1) return SelectLoop<uint8_t>;
  if (width == 2) return SelectLoop<uint16_t>;
  if (width == 4) return SelectLoop<uint32_t>;
  return width == 8 ? SelectLoop<uint64_t> : SelectLoop<std::complex<double>>;
}

// For operands that were narrower. It marks an inexact result in its last bit, so that narrowing
// that is like rounding once.
float FmaToOdd(float x, float y, float z) {
  const float sum = std::fma(x, y, z);
  const float product = x * y;  // Exact.
  const float kept = sum - product;
  const float lost = (product - (sum - kept)) + (z - kept);
  if (!std::islessgreater(lost, 0)) return sum;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(sum) - ((lost < 0) != (sum < 0))) | 1);
}

template <typename T, T (*Fma)(T, T, T)>
void FmaLoop(LoopParameters, int64_t count, Inputs operands, std::byte* result) {
  for (int64_t i = 0; i < count; ++i) {
    As<T>(result)[i] = Fma(As<T>(operands[0])[i], As<T>(operands[1])[i], As<T>(operands[2])[i]);
  }
}

Loop FmaLoopOfType(ElementType type) {
  if (type == ElementType::kF64) return FmaLoop<double, ::fma>;
  return type == ElementType::kF32 ? FmaLoop<float, ::fmaf> : FmaLoop<float, FmaToOdd>;
}

template <typename Relation>
Loop RelationLoop(const ir::Op& op) {
  return WithComputeType(op.operand_shape(0).type, [&]<typename T>(T) {
    if constexpr (std::floating_point<T>) {
      if (op.Int(Attr::kTotalOrder) != 0) {
        return Map<T>([](T x, T y) { return Relation()(TotalOrderKey(x), TotalOrderKey(y)); });
      }
    }
    return Map<T>([](T x, T y) { return Holds<Relation>(x, y); });
  });
}

Loop CompareLoop(const ir::Op& op) {
  switch (static_cast<Direction>(op.Int(Attr::kComparisonDirection))) {
    case Direction::kEq:
      return RelationLoop<std::equal_to<>>(op);
    case Direction::kNe:
      return RelationLoop<std::not_equal_to<>>(op);
    case Direction::kGe:
      return RelationLoop<std::greater_equal<>>(op);
    case Direction::kGt:
      return RelationLoop<std::greater<>>(op);
    case Direction::kLe:
      return RelationLoop<std::less_equal<>>(op);
    case Direction::kLt:
      return RelationLoop<std::less<>>(op);
  }
  return nullptr;
}

// Works on the bits of an IEEE float.
template <std::unsigned_integral T>
T ReducePrecision(T x, LoopParameters p) {
  constexpr int kBits = 8 * sizeof(T);
  const int mantissa_bits = kBits - 1 - p.exponent_bits;
  const T sign = x & (T{1} << (kBits - 1));
  const T infinity = ((T{1} << p.exponent_bits) - 1) << mantissa_bits;
  T magnitude = x ^ sign;
  if (magnitude > infinity) return x;
  if (p.kept_mantissa_bits < mantissa_bits) {
    const int64_t dropped = mantissa_bits - p.kept_mantissa_bits;
    magnitude += (T{1} << (dropped - 1)) - 1 + ((magnitude >> dropped) & 1);
    magnitude = magnitude >> dropped << dropped;
  }
  if (p.kept_exponent_bits < p.exponent_bits) {
    const int kept_bias = (1 << (p.kept_exponent_bits - 1)) - 1;
    const int bias = (1 << (p.exponent_bits - 1)) - 1;
    const int exponent = static_cast<int>(magnitude >> mantissa_bits) - bias;
    if (exponent > kept_bias) magnitude = infinity;
    if (exponent <= -kept_bias) magnitude = 0;
  }
  return sign | magnitude;
}

template <typename T>
Loop ReducePrecisionLoop() {
  return Map<T>([](T x, LoopParameters p) { return ReducePrecision(x, p); });
}

Loop ReducePrecisionLoopOfWidth(int width) {
  if (width == 2) return ReducePrecisionLoop<uint16_t>();
  return width == 4 ? ReducePrecisionLoop<uint32_t>() : ReducePrecisionLoop<uint64_t>();
}

}  // namespace

ElementwiseKernel::ElementwiseKernel(const ir::Op& op)
    : operand_type_(op.operands.back()->shape.type),
      result_type_(op.shape().type),
      parameters_{.bits = BitWidth(operand_type_)} {
  switch (op.opcode) {
    case Opcode::kConvert:
      return;
    case Opcode::kSelect:
      loop_ = SelectLoopOfWidth(ByteWidth(result_type_));
      return;
    case Opcode::kFma:
      widens_ = parameters_.bits < 32;
      loop_ = FmaLoopOfType(result_type_);
      return;
    case Opcode::kReducePrecision: {
      widens_ = parameters_.bits <= 8;
      const ElementType type = widens_ ? ElementType::kF32 : operand_type_;
      parameters_.exponent_bits = ExponentBits(type);
      parameters_.kept_mantissa_bits = op.Int(Attr::kMantissaBits);
      parameters_.kept_exponent_bits = op.Int(Attr::kExponentBits);
      if (parameters_.kept_exponent_bits >= ExponentBits(operand_type_)) {
        parameters_.kept_exponent_bits = parameters_.exponent_bits;
      }
      loop_ = ReducePrecisionLoopOfWidth(ByteWidth(type));
      return;
    }
    default:
      widens_ = ComputeType(operand_type_) != operand_type_;
      loop_ = op.opcode == Opcode::kCompare ? CompareLoop(op)
                                            : ArithmeticLoop(op.opcode, operand_type_);
  }
  if (loop_ == nullptr) {
    TILERUN_UNREACHABLE(
        absl::StrFormat("%s is not defined on %s", Name(op.opcode), Name(operand_type_)));
  }
}

void ElementwiseKernel::Run(int64_t count, Inputs operands, std::byte* result) const {
  if (loop_ == nullptr) return Convert(operand_type_, operands[0], result_type_, result, count);
  if (widens_) return RunWidened(count, operands, result);
  loop_(parameters_, count, operands, result);
}

void ElementwiseKernel::RunWidened(int64_t count, Inputs operands, std::byte* result) const {
  const ElementType wide_type = ComputeType(operand_type_);
  const int operand_width = ByteWidth(operand_type_);
  const int result_width = ByteWidth(result_type_);
  Chunk wide[3];
  Chunk wide_result;
  const std::byte* const wide_operands[] = {wide[0].bytes, wide[1].bytes, wide[2].bytes};
  for (int64_t done = 0; done < count; done += kChunkElements) {
    const int64_t size = std::min(kChunkElements, count - done);
    for (size_t i = 0; i < operands.size(); ++i) {
      Convert(operand_type_, operands[i] + done * operand_width, wide_type, wide[i].bytes, size);
    }
    loop_(parameters_, size, Inputs(wide_operands, operands.size()), wide_result.bytes);
    Convert(ComputeType(result_type_), wide_result.bytes, result_type_,
            result + done * result_width, size);
  }
}

}  // namespace tilerun::eval
