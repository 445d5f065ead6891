// Products of rows of f32 with a matrix of weights that is never widened whole.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/element_type.h"
#include "targets/cpu/library/axes.h"
#include "targets/cpu/products/weights_block.h"

namespace tilerun::library {

struct WeightsLayout {
  ElementType type = ElementType::kF32;  // f32, f16, bf16, or a real type of at most 8 bits.
  int64_t depth = 0;
  int64_t columns = 0;
  bool is_transposed = false;  // Stored as [columns, depth].
  // So many weights along the depth share a scale, or 0 if there are none. Scales are laid out as
  // the weights are.
  int64_t group = 0;
};

// For `columns` of the result's, whose weights are a dense array in the layout's order.
ContractionAxes AxesOf(const WeightsLayout& layout, int64_t rows, int64_t columns);

class WeightsProduct {
 public:
  explicit WeightsProduct(const WeightsLayout& layout);

  int64_t weight_bytes() const { return layout_.depth * layout_.columns * ByteWidth(layout_.type); }

  // `x` is [rows, depth] and `out` is [rows, columns]. The bits follow from the sizes alone.
  // Several threads may call at once.
  void Run(int64_t rows, const float* x, const std::byte* weights, const float* scales,
           float* out) const;

 private:
  struct Call;

  WeightLines LinesOf(const Call& call, Range depth, Range columns) const;
  double CyclesOf(const Call& call) const;
  void StreamAlongColumns(const Call& call) const;
  void StreamAlongDepth(const Call& call) const;
  void PackAndMultiply(const Call& call) const;
  void PackAndMultiply(const Call& call, Range rows, Range columns) const;
  void WidenColumnsAndMultiply(const Call& call) const;
  // The end of the stretch of the depth from `k` on that shares its scales, but at most `limit`.
  int64_t GroupEnd(int64_t k, int64_t limit) const;
  const float* ScalesAt(const Call& call, int64_t k, int64_t column) const;

  WeightsLayout layout_;
  WeightsCode code_;
  std::array<float, 256> table_ = {};
};

}  // namespace tilerun::library
