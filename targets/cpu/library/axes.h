// Loop nests over three strided arrays: two operands and a result.
#pragma once

#include <cstdint>
#include <vector>

#include "targets/cpu/library/ranges.h"

namespace tilerun::library {

// One loop, and how many elements a step of it moves in each array.
struct Axis {
  int64_t size = 1;
  int64_t lhs = 0;
  int64_t rhs = 0;
  int64_t out = 0;
};
using Stride = int64_t Axis::*;

// Nested loops, outermost first. Their points are numbered in the order in which they are visited.
using Axes = std::vector<Axis>;

int64_t PointCount(const Axes& axes);

// The same points in the order in which one array holds them, in as few loops as possible.
Axes OrderedBy(Stride array, Axes axes);

// The innermost stride in one array, or 0 without loops.
int64_t InnerStride(const Axes& axes, Stride array);

// How many points in a row are neighbours in one array.
int64_t RunLength(const Axes& axes, Stride array);

// Where one point, or each of a range of points, lies in one array.
int64_t OffsetOf(const Axes& axes, Stride array, int64_t point);
void FillOffsets(const Axes& axes, Stride array, Range points, int64_t* offsets);

// The same, and then repeats the last offset until there are `count`.
void FillPaddedOffsets(const Axes& axes, Stride array, Range points, int64_t count,
                       int64_t* offsets);

// out[batch, row, column] is the sum over depth of lhs[batch, row, depth] * rhs[batch, depth,
// column]. Points may share elements of an operand, as the windows of a convolution do.
struct ContractionAxes {
  Axes batch;
  Axes rows;
  Axes columns;
  Axes depth;

  // The same sums with lhs and rhs exchanged.
  ContractionAxes Swapped() const;
  int64_t result_count() const;
};

}  // namespace tilerun::library
