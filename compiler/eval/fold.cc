#include "compiler/eval/fold.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "base/strided_copy.h"

namespace tilerun::eval {
namespace {

constexpr int64_t kMaxWidth = 16;

// A row this long is worth a call of the combiner, which can then read it where it lies.
constexpr int64_t kLongRow = 32;

}  // namespace

struct BoxReducer::Patch {
  std::array<int64_t, 2> sizes;
  std::array<int64_t, 2> strides;
  int64_t offset;

  bool IsDense() const {
    return (sizes[1] == 1 || strides[1] == 1) && (sizes[0] == 1 || strides[0] == sizes[1]);
  }
  std::array<int64_t, 2> ByteStrides(int64_t width) const {
    return {strides[0] * width, strides[1] * width};
  }
  std::array<int64_t, 2> DenseByteStrides(int64_t width) const { return {sizes[1] * width, width}; }
};

BoxReducer::BoxReducer(const ir::Block& combiner, int64_t max_lanes)
    : combiner_(combiner, max_lanes) {
  const int64_t arity = std::ssize(combiner.results);
  const int64_t bytes = std::min(max_lanes, ScalarRegion::kBatchLanes) * kMaxWidth;
  memory_ = Buffer(2 * arity * bytes);
  for (int64_t i = 0; i < arity; ++i) {
    totals_.push_back(memory_.data() + i * bytes);
    terms_.push_back(memory_.data() + (arity + i) * bytes);
  }
}

void BoxReducer::Fold(SmallDims sizes, Source first, Source rest, int64_t count, int64_t step,
                      Destination result) {
  if (Product(sizes) == 0) return;
  const std::array layouts = {&first.layout, &rest.layout, &result.layout};
  MergeDims(sizes, layouts);
  while (sizes.size() < 2) {
    sizes.insert(sizes.begin(), 1);
    for (Layout* layout : layouts) layout->strides.insert(layout->strides.begin(), 0);
  }

  const size_t row = sizes.size() - 2;
  const size_t column = row + 1;
  const int64_t columns = std::min(sizes[column], ScalarRegion::kBatchLanes);
  const bool has_long_rows = columns >= kLongRow && rest.layout.strides[column] == 1;
  const int64_t rows = has_long_rows ? 1 : ScalarRegion::kBatchLanes / columns;
  SmallDims patch_counts = sizes;
  patch_counts[row] = CeilDiv(sizes[row], rows);
  patch_counts[column] = CeilDiv(sizes[column], columns);

  SmallDims patch_index(sizes.size(), 0);
  do {
    SmallDims corner = patch_index;
    corner[row] *= rows;
    corner[column] *= columns;
    const auto patch_in = [&](const Layout& layout) {
      return Patch{{std::min(rows, sizes[row] - corner[row]),
                    std::min(columns, sizes[column] - corner[column])},
                   {layout.strides[row], layout.strides[column]},
                   OffsetAt(layout, corner)};
    };
    FoldPatch(first.arrays, patch_in(first.layout), rest.arrays, patch_in(rest.layout), count, step,
              result.arrays, patch_in(result.layout));
  } while (NextIndex(patch_counts, patch_index));
}

// Returns the patch's elements side by side: where they lie, or else copied into `spare`.
const std::byte* BoxReducer::Read(size_t operand, const std::byte* array, const Patch& patch,
                                  std::byte* spare) {
  const int width = combiner_.argument_width(operand);
  const std::byte* start = array + patch.offset * width;
  if (patch.IsDense()) return start;
  StridedCopy(patch.sizes, width, start, patch.ByteStrides(width), spare,
              patch.DenseByteStrides(width));
  return spare;
}

void BoxReducer::FoldPatch(Inputs first, const Patch& first_patch, Inputs rest, Patch rest_patch,
                           int64_t count, int64_t step, Outputs result, const Patch& result_patch) {
  const size_t arity = totals_.size();
  const int64_t lanes = Product(result_patch.sizes);
  SmallVector<const std::byte*> arguments(2 * arity);
  for (size_t i = 0; i < arity; ++i) arguments[i] = Read(i, first[i], first_patch, totals_[i]);
  for (int64_t term = 0; term < count; ++term, rest_patch.offset += step) {
    for (size_t i = 0; i < arity; ++i)
      arguments[arity + i] = Read(i, rest[i], rest_patch, terms_[i]);
    combiner_.Apply(lanes, arguments, totals_);
    std::ranges::copy(totals_, arguments.begin());
  }
  for (size_t i = 0; i < arity; ++i) {
    const int width = combiner_.argument_width(i);
    std::byte* start = result[i] + result_patch.offset * width;
    if (result_patch.IsDense()) {
      CopyBytes(arguments[i], start, lanes * width);
    } else {
      StridedCopy(result_patch.sizes, width, arguments[i], result_patch.DenseByteStrides(width),
                  start, result_patch.ByteStrides(width));
    }
  }
}

}  // namespace tilerun::eval
