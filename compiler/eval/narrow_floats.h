// The float types narrower than f32, every value of which f32 holds exactly.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/element_type.h"

namespace tilerun::eval {

// A sign, an exponent and a mantissa, with subnormals. Codes are given without their sign.
struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  uint32_t largest;   // The code of the largest finite value.
  uint32_t overflow;  // The code of anything larger.
  uint32_t nan;       // The code of a NaN. If it is that of -0, a NaN has no sign of its own.

  int sign_shift() const { return exponent_bits + mantissa_bits; }
  uint32_t sign() const { return 1U << sign_shift(); }
  bool has_infinity() const { return overflow != largest && overflow != nan; }
  bool has_negative_zero() const { return overflow != sign(); }
};

// Of any of these types but bf16 and f8E8M0FNU, which are upper bits of an f32.
FloatFormat FormatOf(ElementType type);

void DecodeFloats(ElementType type, const std::byte* source, float* destination, int64_t count);

// Rounds to nearest, ties to even. What is too large becomes infinity; in a type without one, NaN;
// and in a type with neither, the largest value.
void EncodeFloats(ElementType type, const float* source, std::byte* destination, int64_t count);

// The width of the exponent of any float type.
int ExponentBits(ElementType type);

}  // namespace tilerun::eval
