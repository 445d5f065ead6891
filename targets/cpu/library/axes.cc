#include "targets/cpu/library/axes.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace tilerun::library {

int64_t PointCount(const Axes& axes) {
  int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.size;
  return count;
}

Axes OrderedBy(Stride array, Axes axes) {
  std::erase_if(axes, [](const Axis& axis) { return axis.size == 1; });
  std::ranges::stable_sort(axes, std::greater(), array);
  Axes merged;
  for (Axis axis : axes) {
    if (!merged.empty() && merged.back().lhs == axis.size * axis.lhs &&
        merged.back().rhs == axis.size * axis.rhs && merged.back().out == axis.size * axis.out) {
      axis.size *= merged.back().size;
      merged.pop_back();
    }
    merged.push_back(axis);
  }
  return merged;
}

int64_t InnerStride(const Axes& axes, Stride array) {
  return axes.empty() ? 0 : axes.back().*array;
}

int64_t RunLength(const Axes& axes, Stride array) {
  int64_t run = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend() && (*axis).*array == run; ++axis) {
    run *= axis->size;
  }
  return run;
}

int64_t OffsetOf(const Axes& axes, Stride array, int64_t point) {
  int64_t offset = 0;
  for (auto axis = axes.rbegin(); point != 0; ++axis) {
    offset += point % axis->size * (*axis).*array;
    point /= axis->size;
  }
  return offset;
}

void FillOffsets(const Axes& axes, Stride array, Range points, int64_t* offsets) {
  if (points.size() == 0) return;
  // The two innermost loops are stepped; only leaving them takes divisions.
  const Axis inner = axes.empty() ? Axis() : axes.back();
  const Axis middle = axes.size() < 2 ? Axis() : axes[axes.size() - 2];
  const int64_t inner_stride = inner.*array;
  int64_t i = points.begin % inner.size;
  int64_t j = points.begin / inner.size % middle.size;
  for (int64_t point = points.begin; point < points.end; j = 0) {
    int64_t line = OffsetOf(axes, array, point - i);
    for (; j < middle.size && point < points.end; ++j, i = 0, line += middle.*array) {
      const int64_t count = std::min(inner.size - i, points.end - point);
#pragma GCC unroll 4
      for (int64_t n = 0; n < count; ++n) offsets[n] = line + (i + n) * inner_stride;
      offsets += count;
      point += count;
    }
  }
}

void FillPaddedOffsets(const Axes& axes, Stride array, Range points, int64_t count,
                       int64_t* offsets) {
  FillOffsets(axes, array, points, offsets);
  std::fill(offsets + points.size(), offsets + count, offsets[points.size() - 1]);
}

ContractionAxes ContractionAxes::Swapped() const {
  ContractionAxes swapped = {.batch = batch, .rows = columns, .columns = rows, .depth = depth};
  for (Axes* axes : {&swapped.batch, &swapped.rows, &swapped.columns, &swapped.depth}) {
    for (Axis& axis : *axes) std::swap(axis.lhs, axis.rhs);
  }
  return swapped;
}

int64_t ContractionAxes::result_count() const {
  return PointCount(batch) * PointCount(rows) * PointCount(columns);
}

}  // namespace tilerun::library
