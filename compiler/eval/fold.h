#pragma once

#include <cstddef>
#include <cstdint>

#include "compiler/eval/arrays.h"
#include "compiler/eval/scalar_region.h"
#include "compiler/ir/ir.h"

namespace tilerun::eval {

// One array for each operand of a variadic op, all with one layout.
struct Source {
  Inputs arrays;
  Layout layout;
};
struct Destination {
  Outputs arrays;
  Layout layout;
};

// Runs the combiner of a reduction over strided boxes, a patch at a time.
class BoxReducer {
 public:
  // No box will have more than `max_lanes` elements.
  BoxReducer(const ir::Block& combiner, int64_t max_lanes);

  // At each index of a box, sets `result` to `first` combined in turn with `count` elements of
  // `rest`, which lie `step` apart. The result may be in the very place of either source.
  void Fold(SmallDims sizes, Source first, Source rest, int64_t count, int64_t step,
            Destination result);

 private:
  // A part of a box, of at most kBatchLanes elements, as it lies in one array.
  struct Patch;

  const std::byte* Read(size_t operand, const std::byte* array, const Patch& patch,
                        std::byte* spare);
  void FoldPatch(Inputs first, const Patch& first_patch, Inputs rest, Patch rest_patch,
                 int64_t count, int64_t step, Outputs result, const Patch& result_patch);

  ScalarRegion combiner_;
  Buffer memory_;
  SmallVector<std::byte*> totals_;
  SmallVector<std::byte*> terms_;
};

}  // namespace tilerun::eval
