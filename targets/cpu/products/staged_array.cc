#include "targets/cpu/products/staged_array.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "base/strided_copy.h"
#include "compiler/ir/dims.h"

namespace tilerun::library {

StagedArray::StagedArray(Dims dims, int element_bytes, const std::vector<Range>& reach,
                         int64_t innermost)
    : element_bytes_(element_bytes), strides_(RowMajorStrides(dims)), origin_(dims.size()) {
  const int64_t rank = std::ssize(dims);
  for (int64_t d = 0; d < rank; ++d) has_zeros_ |= reach[d].begin < 0 || reach[d].end > dims[d];
  if (!has_zeros_ && (innermost == kKeepOrder || strides_[innermost] == 1)) return;

  // Dimensions of one element go last, so that threads can share the first.
  Dims order = ir::OtherDims(rank, {&innermost, 1});
  if (innermost != kKeepOrder) order.push_back(innermost);
  std::ranges::stable_partition(order, [&](int64_t d) { return reach[d].size() != 1; });

  const Dims array_strides = strides_;
  copy_bytes_ = element_bytes;
  for (int64_t i = rank - 1; i >= 0; --i) {
    const int64_t d = order[i];
    strides_[d] = copy_bytes_ / element_bytes;
    if (__builtin_mul_overflow(copy_bytes_, reach[d].size(), &copy_bytes_)) throw std::bad_alloc();
  }
  for (const int64_t d : order) {
    origin_[d] = reach[d].begin;
    const int64_t first = std::max<int64_t>(reach[d].begin, 0);
    common_sizes_.push_back(std::max<int64_t>(std::min(reach[d].end, dims[d]) - first, 0));
    array_steps_.push_back(array_strides[d] * element_bytes);
    copy_steps_.push_back(strides_[d] * element_bytes);
    array_start_ += first * array_steps_.back();
    copy_start_ += offset(d, first) * element_bytes;
  }
}

const std::byte* StagedArray::Read(const std::byte* array, std::byte* copy) const {
  if (copy_bytes_ == 0) return array;
  if (Product(common_sizes_) == 0) {
    std::memset(copy, 0, copy_bytes_);
    return copy;
  }
  // Slices along the first dimension are cleared and filled while they are in cache.
  const int64_t step = copy_steps_[0];
  const int64_t leading = copy_start_ / step * step;
  const int64_t trailing = leading + common_sizes_[0] * step;
  std::memset(copy, 0, leading);
  std::memset(copy + trailing, 0, copy_bytes_ - trailing);
  const int64_t slices_at_once = CeilDiv(16 << 10, step);
  ForEachRange(common_sizes_[0], static_cast<double>(step) / 8, [&](Range slices) {
    Dims sizes = common_sizes_;
    for (int64_t i = slices.begin; i < slices.end; i += slices_at_once) {
      sizes[0] = std::min(slices_at_once, slices.end - i);
      if (has_zeros_) std::memset(copy + leading + i * step, 0, sizes[0] * step);
      StridedCopy(sizes, element_bytes_, array + array_start_ + i * array_steps_[0], array_steps_,
                  copy + copy_start_ + i * step, copy_steps_);
    }
  });
  return copy;
}

void StagedArray::WriteBack(const std::byte* copy, std::byte* array) const {
  ForEachRange(common_sizes_[0], static_cast<double>(copy_steps_[0]) / 4, [&](Range slices) {
    Dims sizes = common_sizes_;
    sizes[0] = slices.size();
    StridedCopy(sizes, element_bytes_, copy + slices.begin * copy_steps_[0], copy_steps_,
                array + slices.begin * array_steps_[0], array_steps_);
  });
}

}  // namespace tilerun::library
