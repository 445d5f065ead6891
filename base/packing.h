// How a device keeps an array between programs. Integers of 4 bits lie two to a byte, in row-major
// order and the first in the low half. Everywhere else, an element takes whole bytes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/shape.h"

namespace tilerun {

constexpr bool IsPacked(ElementType type) {
  return type == ElementType::kS4 || type == ElementType::kU4;
}

inline int64_t StoredBytes(const Shape& shape) {
  return IsPacked(shape.type) ? (shape.element_count() + 1) / 2 : shape.byte_size();
}

// A list of bytes for a packed type, and otherwise `shape` itself.
inline Shape StoredShape(const Shape& shape) {
  return IsPacked(shape.type) ? Shape{ElementType::kU8, {StoredBytes(shape)}} : shape;
}

// Of `count` elements. After an odd one, the last half of a byte is zero.
void PackPairs(const std::byte* elements, std::byte* pairs, int64_t count);
void UnpackPairs(const std::byte* pairs, std::byte* elements, int64_t count);

}  // namespace tilerun
