// Arrays of integers whose elements are known to follow from their indices.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/ir.h"
#include "compiler/loops/index.h"

namespace tilerun::passes {

// The element at (i, j, ...) is first + i steps[0] + j steps[1] + ...
struct Affine {
  int64_t first = 0;
  Dims steps;  // Zero for a dimension of 1.

  loops::Range RangeOver(const Dims& dims) const;
};

// For the arguments of regions that never change, the values outside that they stand for.
using Captures = absl::flat_hash_map<const ir::Value*, const ir::Value*>;

// The form of the elements that have `position` along `dimension`, whose step is then zero. With a
// dimension that `value` lacks, it is the form of all of them.
std::optional<Affine> AffineSliceOf(const ir::Value* value, int64_t dimension, int64_t position,
                                    const Captures& captures);

}  // namespace tilerun::passes
