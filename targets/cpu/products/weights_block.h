// The vector code that multiplies rows of f32 by weights as they are stored, widening them in
// registers.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/element_type.h"

namespace tilerun::library {

// A part of a matrix of weights. A line is a stretch of neighbours in memory.
struct WeightLines {
  const std::byte* data;
  int64_t count;
  int64_t length;
  int64_t step;        // From one line to the next, in elements.
  const float* table;  // WeightsCode's.
};

// Rows of f32, `step` apart.
template <typename T>
struct Rows {
  T* data;
  int64_t count;
  int64_t step;
};

// Along a line, each `group` weights share a scale.
struct LineScales {
  const float* data;  // Null if there are none.
  int64_t step;       // From one line's to the next's.
  int64_t group;
};

// A factor for each of some neighbours.
struct Factors {
  const float* data;  // Null if there are none.
  int64_t step;       // 0 or 1.
};

// A core reads memory quickest at a few places that are far apart.
inline constexpr int64_t kStreams = 4;

struct WeightsCode {
  // Each line has one weight of every column. Adds x[i][k] * lines[k][j], summed over k and then
  // multiplied by scales[j] if there are any, to out[i][j]. It prefetches as many lines again.
  void (*add_lines)(Rows<const float> x, WeightLines lines, const float* scales, Rows<float> out);

  // The same for one row or two, and a multiple of kStreams lines. It reads each quarter of the
  // lines in the order of memory, and leaves fetching ahead to the CPU.
  void (*add_streams)(Rows<const float> x, WeightLines lines, const float* scales, Rows<float> out);

  // Each line is a column. Sets out[i][j] to the sum over k of x[i][k] * lines[j][k].
  void (*dot_lines)(Rows<const float> x, WeightLines lines, LineScales scales, Rows<float> out);

  // Writes `count` elements from the `first` on as f32, times their factors.
  void (*widen)(const std::byte* data, int64_t first, int64_t count, const float* table,
                Factors factors, float* to);

  const float* table;  // The value of each byte, if the type has one byte or less.

  // Up to here, widening again for each few rows costs less than packing does.
  int64_t most_added_rows;
};

// `type` is f32, f16, bf16, or a real type of at most 8 bits. If it is packed, it is s4 or u4, and
// each line starts on a whole byte.
WeightsCode BestWeightsCode(ElementType type, bool is_packed);

}  // namespace tilerun::library
