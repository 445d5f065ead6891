#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/shape.h"
#include "targets/cpu/library/ranges.h"

namespace tilerun::library {

// A dense array as a kernel wants to see it: with zeros around it, or with one dimension moved
// innermost. If the array is already like that, it serves as it is; else a working copy does.
class StagedArray {
 public:
  static constexpr int64_t kKeepOrder = -1;

  // The kernel uses the indices in `reach` along each dimension, which may lie outside the array.
  StagedArray(Dims dims, int element_bytes, const std::vector<Range>& reach, int64_t innermost);

  // Of the working copy; 0 if none is needed.
  int64_t copy_bytes() const { return copy_bytes_; }

  // In elements, in whichever of the two the kernel sees.
  int64_t stride(int64_t dimension) const { return strides_[dimension]; }
  int64_t offset(int64_t dimension, int64_t index) const {
    return (index - origin_[dimension]) * strides_[dimension];
  }

  // Fills `copy` if it is needed, and returns what the kernel should read.
  const std::byte* Read(const std::byte* array, std::byte* copy) const;

  // Moves what the kernel wrote in a needed copy, which has no zeros around it, to the array.
  void WriteBack(const std::byte* copy, std::byte* array) const;

 private:
  int element_bytes_;
  int64_t copy_bytes_ = 0;
  Dims strides_;
  Dims origin_;  // The index of the first element seen.

  // What the array and the copy have in common: its sizes in the copy's order, and where it is in
  // each, in bytes.
  Dims common_sizes_, array_steps_, copy_steps_;
  int64_t array_start_ = 0;
  int64_t copy_start_ = 0;
  bool has_zeros_ = false;
};

}  // namespace tilerun::library
