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
  const float* table;  // The value of each byte, for a type that has no code of its own.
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

// Lines cut into panels of `width` places. Each panel has its parts of all lines, one after
// another.
struct Panels {
  float* data;
  int64_t width;  // A multiple of the vectors' lanes, or the whole length.
  int64_t step;   // From one panel to the next.
};

struct WeightsCode {
  // Each line has one weight of every column. Adds x[i][k] * lines[k][j], summed over k and then
  // multiplied by scales[j] if there are any, to out[i][j]. It prefetches as many lines again.
  void (*add_lines)(Rows<const float> x, WeightLines lines, const float* scales, Rows<float> out);

  // Each line is a column. Sets out[i][j] to the sum over k of x[i][k] * lines[j][k].
  void (*dot_lines)(Rows<const float> x, WeightLines lines, LineScales scales, Rows<float> out);

  // Writes the lines as f32, times scales[j] at each place j if there are any.
  void (*widen)(WeightLines lines, const float* scales, Panels out);
};

// `type` is f32, f16, bf16, or a real type of at most 8 bits.
WeightsCode BestWeightsCode(ElementType type);

}  // namespace tilerun::library
