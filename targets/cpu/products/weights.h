// Products of rows of f32 with a matrix of weights that is never widened whole.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/element_type.h"
#include "targets/cpu/products/contraction.h"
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
  bool is_packed = false;  // As Storage says. The inner dimension is then even.

  Storage storage() const { return {type, is_packed, group, is_transposed ? 1 : columns}; }
};

// The product of `rows` rows with the weights, in register tiles.
ContractionSpec SpecOf(const WeightsLayout& layout, int64_t rows);

class WeightsProduct {
 public:
  explicit WeightsProduct(const WeightsLayout& layout);

  int64_t weight_bytes() const {
    return layout_.storage().BytesOf(layout_.depth * layout_.columns);
  }

  // Whether so few rows are quicker with Stream than with the contraction of SpecOf.
  bool Streams(int64_t rows) const;

  // Reads each weight from memory straight into a register. `x` is [rows, depth] and `out` is
  // [rows, columns]. The bits follow from the sizes alone. Several threads may call at once.
  void Stream(int64_t rows, const float* x, Source weights, float* out) const;

 private:
  struct Call;

  WeightLines LinesOf(const Call& call, Range depth, Range columns) const;
  double CyclesOf(const Call& call) const;
  void StreamAlongColumns(const Call& call) const;
  void StreamAlongDepth(const Call& call) const;
  // The end of the stretch of the depth from `k` on that shares its scales, but at most `limit`.
  int64_t GroupEnd(int64_t k, int64_t limit) const;
  const float* ScalesAt(const Call& call, int64_t k, int64_t column) const;

  WeightsLayout layout_;
  WeightsCode code_;
};

}  // namespace tilerun::library
