#include "compiler/eval/narrow_floats.h"

#include <bit>
#include <limits>

#include "base/status.h"
#include "compiler/eval/arrays.h"

namespace tilerun::eval {
namespace {

constexpr int kF32MantissaBits = 23;
constexpr int kF32Bias = 127;
constexpr uint32_t kF32Sign = 0x8000'0000;
constexpr uint32_t kF32Infinity = 0x7f80'0000;
constexpr uint32_t kF32Nan = 0x7fc0'0000;

uint32_t Bits(float x) { return std::bit_cast<uint32_t>(x); }
float FromBits(uint32_t bits) { return std::bit_cast<float>(bits); }
float PowerOfTwo(int exponent) { return FromBits((exponent + kF32Bias) << kF32MantissaBits); }

template <typename Code>
void Decode(const FloatFormat format, const Code* source, float* destination, int64_t count) {
  const int shift = kF32MantissaBits - format.mantissa_bits;
  const uint32_t rebias = (kF32Bias - format.bias) << kF32MantissaBits;
  const uint32_t first_normal = 1U << format.mantissa_bits;
  const float subnormal_step = PowerOfTwo(1 - format.bias - format.mantissa_bits);
  const uint32_t special = format.has_infinity() ? kF32Infinity : kF32Nan;
  const uint32_t negative_zero = format.has_negative_zero() ? kF32Sign : kF32Nan;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t code = source[i] & (format.sign() - 1);
    uint32_t bits = (code << shift) + rebias;
    if (code < first_normal)
      bits = Bits(static_cast<float>(static_cast<int>(code)) * subnormal_step);
    if (code > format.largest) bits = special | (code << shift);
    bits |= static_cast<uint32_t>(source[i] >> format.sign_shift()) << 31;
    destination[i] = FromBits(bits == kF32Sign ? negative_zero : bits);
  }
}

// Drops the low `shift` bits, to nearest, ties to even.
uint32_t RoundOff(uint32_t bits, int shift) {
  return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}

template <typename Code>
void Encode(const FloatFormat format, const float* source, Code* destination, int64_t count) {
  const int shift = kF32MantissaBits - format.mantissa_bits;
  const uint32_t rebias = (kF32Bias - format.bias) << kF32MantissaBits;
  const uint32_t first_normal = Bits(PowerOfTwo(1 - format.bias));
  // The last place of this number is worth one subnormal step, so adding to it rounds.
  const float aligner = PowerOfTwo(1 - format.bias + shift);
  const uint32_t negative_zero = format.has_negative_zero() ? format.sign() : 0;
  const bool has_sign = format.sign() <= std::numeric_limits<Code>::max();
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t magnitude = Bits(source[i]) & ~kF32Sign;
    uint32_t code = magnitude < first_normal ? Bits(FromBits(magnitude) + aligner) - Bits(aligner)
                                             : RoundOff(magnitude - rebias, shift);
    if (code > format.largest) code = format.overflow;
    if (magnitude > kF32Infinity || (!has_sign && Bits(source[i]) > kF32Sign)) code = format.nan;
    const uint32_t sign = code == 0 ? negative_zero : format.sign();
    destination[i] = static_cast<Code>(code | (magnitude == Bits(source[i]) ? 0 : sign));
  }
}

// bf16 is the upper half of an f32.
void DecodeBF16(const uint16_t* source, float* destination, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) destination[i] = FromBits(uint32_t{source[i]} << 16);
}

void EncodeBF16(const float* source, uint16_t* destination, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t bits = Bits(source[i]);
    const bool is_nan = (bits & ~kF32Sign) > kF32Infinity;
    destination[i] = static_cast<uint16_t>(is_nan ? (bits | kF32Nan) >> 16 : RoundOff(bits, 16));
  }
}

// f8E8M0FNU is the exponent of an f32: it has no sign and no zero, and ties round up.
constexpr uint8_t kE8M0Nan = 0xff;
constexpr uint32_t kHalfExponentStep = 1U << (kF32MantissaBits - 1);

void DecodeE8M0(const uint8_t* source, float* destination, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    uint32_t bits = uint32_t{source[i]} << kF32MantissaBits;
    if (source[i] == 0 || source[i] == kE8M0Nan) bits |= kHalfExponentStep;
    destination[i] = FromBits(bits);
  }
}

void EncodeE8M0(const float* source, uint8_t* destination, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t bits = Bits(source[i]);
    if (bits == 0 || bits >= kF32Infinity) {
      destination[i] = kE8M0Nan;
    } else {
      destination[i] =
          bits <= kHalfExponentStep ? 0 : (bits + kHalfExponentStep) >> kF32MantissaBits;
    }
  }
}

}  // namespace

FloatFormat FormatOf(ElementType type) {
  switch (type) {
    case ElementType::kF4E2M1FN:
      return {2, 1, 1, 0x07, 0x07, 0x08};
    case ElementType::kF6E2M3FN:
      return {2, 3, 1, 0x1f, 0x1f, 0x20};
    case ElementType::kF6E3M2FN:
      return {3, 2, 3, 0x1f, 0x1f, 0x20};
    case ElementType::kF8E3M4:
      return {3, 4, 3, 0x6f, 0x70, 0x78};
    case ElementType::kF8E4M3:
      return {4, 3, 7, 0x77, 0x78, 0x7c};
    case ElementType::kF8E4M3FN:
      return {4, 3, 7, 0x7e, 0x7f, 0x7f};
    case ElementType::kF8E4M3FNUZ:
      return {4, 3, 8, 0x7f, 0x80, 0x80};
    case ElementType::kF8E4M3B11FNUZ:
      return {4, 3, 11, 0x7f, 0x80, 0x80};
    case ElementType::kF8E5M2:
      return {5, 2, 15, 0x7b, 0x7c, 0x7e};
    case ElementType::kF8E5M2FNUZ:
      return {5, 2, 16, 0x7f, 0x80, 0x80};
    case ElementType::kF8E5M3FNU:  // Its byte has no room for the sign.
      return {5, 3, 15, 0xfe, 0xff, 0xff};
    case ElementType::kF16:
      return {5, 10, 15, 0x7bff, 0x7c00, 0x7e00};
    default:
      TILERUN_UNREACHABLE("this type has a codec of its own");
  }
}

void DecodeFloats(ElementType type, const std::byte* source, float* destination, int64_t count) {
  switch (type) {
    case ElementType::kBF16:
      return DecodeBF16(As<uint16_t>(source), destination, count);
    case ElementType::kF8E8M0FNU:
      return DecodeE8M0(As<uint8_t>(source), destination, count);
    case ElementType::kF16:
      return Decode(FormatOf(type), As<uint16_t>(source), destination, count);
    default:
      return Decode(FormatOf(type), As<uint8_t>(source), destination, count);
  }
}

void EncodeFloats(ElementType type, const float* source, std::byte* destination, int64_t count) {
  switch (type) {
    case ElementType::kBF16:
      return EncodeBF16(source, As<uint16_t>(destination), count);
    case ElementType::kF8E8M0FNU:
      return EncodeE8M0(source, As<uint8_t>(destination), count);
    case ElementType::kF16:
      return Encode(FormatOf(type), source, As<uint16_t>(destination), count);
    default:
      return Encode(FormatOf(type), source, As<uint8_t>(destination), count);
  }
}

int ExponentBits(ElementType type) {
  switch (type) {
    case ElementType::kF64:
      return 11;
    case ElementType::kF32:
    case ElementType::kBF16:
    case ElementType::kF8E8M0FNU:
      return 8;
    default:
      return FormatOf(type).exponent_bits;
  }
}

}  // namespace tilerun::eval
