// What a product reads, and where its sums go.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "base/element_type.h"

namespace tilerun::library {

// How an operand's elements are kept.
struct Storage {
  ElementType type = ElementType::kF32;
  bool is_packed = false;  // s4 or u4, two to a byte with the first in the low half.
  // So many weights along the depth share a scale, or 0 if there are none. They are a dense matrix,
  // and their scales are laid out as they are.
  int64_t group = 0;
  int64_t depth_step = 1;  // Of that matrix.

  int64_t BytesOf(int64_t elements) const {
    return is_packed ? elements / 2 : elements * ByteWidth(type);
  }
  bool IsPlain(ElementType wanted) const { return type == wanted && group == 0; }
};

struct Source {
  const std::byte* data = nullptr;
  const float* scales = nullptr;
};

// Takes the finished sums of the result's elements from `first` on, which are `count` neighbours.
// Several threads may call at once.
using Epilogue = absl::FunctionRef<void(const std::byte* sums, int64_t first, int64_t count)>;

// One of the two: the result's memory, or what takes its elements while they are in the cache.
struct Destination {
  std::byte* data = nullptr;
  const Epilogue* epilogue = nullptr;
  int64_t first = 0;  // Where in the result the product starts.
};

}  // namespace tilerun::library
