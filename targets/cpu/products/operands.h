// What a product reads, and where its sums go.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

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

// What takes a product's finished sums.
struct Epilogue {
  // An array with an element for each of the result's.
  struct Stream {
    const std::byte* data;
    int64_t element_bytes;
  };

  // For the result's elements from `first` on, which are `count` neighbours. Several threads may
  // call at once.
  absl::FunctionRef<void(const std::byte* sums, int64_t first, int64_t count)> take;
  std::span<const Stream> streams;  // That it is likely to use at the same places, to fetch ahead.
  // If not null, an array that it overwrites in order, and in which the sums may wait for it.
  std::byte* home = nullptr;
};

// One of the two: the result's memory, or what takes its elements while they are in the cache.
struct Destination {
  std::byte* data = nullptr;
  const Epilogue* epilogue = nullptr;
  int64_t first = 0;  // Where in the result the product starts.

  // Where the sums can be written at their own places, or null.
  std::byte* memory() const { return epilogue != nullptr ? epilogue->home : data; }
};

}  // namespace tilerun::library
