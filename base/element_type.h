#pragma once

#include <cstdint>
#include <string_view>

#include "base/export.h"

namespace tilerun {

// Programs store these numbers: add to the end only.
//
// In memory every element takes whole bytes, as in NumPy with ml_dtypes. A narrower type keeps
// its bits in the low end of one byte. Writers leave the other bits zero and readers ignore them.
// A pred is 0 or 1.
enum class ElementType : uint8_t {
  kPred,
  kS2,
  kS4,
  kS8,
  kS16,
  kS32,
  kS64,
  kU2,
  kU4,
  kU8,
  kU16,
  kU32,
  kU64,
  kF4E2M1FN,
  kF6E2M3FN,
  kF6E3M2FN,
  kF8E3M4,
  kF8E4M3,
  kF8E4M3FN,
  kF8E4M3FNUZ,
  kF8E4M3B11FNUZ,
  kF8E5M2,
  kF8E5M2FNUZ,
  kF8E8M0FNU,
  kBF16,
  kF16,
  kF32,
  kF64,
  kC64,
  kC128,
  kToken,  // Orders side effects and holds no data.
  kF8E5M3FNU,
};
inline constexpr int kElementTypeCount = static_cast<int>(ElementType::kF8E5M3FNU) + 1;

// The short name used in messages: "f32", "s8", "pred".
TILERUN_API std::string_view Name(ElementType type);
TILERUN_API int BitWidth(ElementType type);

inline int ByteWidth(ElementType type) { return (BitWidth(type) + 7) / 8; }

constexpr bool IsSigned(ElementType type) {
  return type >= ElementType::kS2 && type <= ElementType::kS64;
}
constexpr bool IsUnsigned(ElementType type) {
  return type >= ElementType::kU2 && type <= ElementType::kU64;
}
constexpr bool IsInteger(ElementType type) { return IsSigned(type) || IsUnsigned(type); }
constexpr bool IsFloat(ElementType type) {
  return (type >= ElementType::kF4E2M1FN && type <= ElementType::kF64) ||
         type == ElementType::kF8E5M3FNU;
}
constexpr bool IsComplex(ElementType type) {
  return type == ElementType::kC64 || type == ElementType::kC128;
}

// The type of a complex number's parts; any other type is returned as it is.
constexpr ElementType RealType(ElementType type) {
  if (type == ElementType::kC64) return ElementType::kF32;
  return type == ElementType::kC128 ? ElementType::kF64 : type;
}

}  // namespace tilerun
