#include "compiler/loops/scatter_plan.h"

#include <algorithm>
#include <limits>

#include "compiler/ir/dims.h"
#include "compiler/ir/threshold.h"
#include "compiler/loops/index_maps.h"

namespace tilerun::loops {
namespace {

constexpr ir::Threshold<int64_t> kEnoughParts(12, /*least=*/3);
constexpr ir::Threshold<int64_t> kWideBytes(128, /*least=*/8);
// One thread makes the copy that a smaller scatter starts from, and has it in its cache.
constexpr ir::Threshold<int64_t> kLeastSharedBytes(512 << 10);
// Narrow updates of a larger part wait for memory, which threads do side by side.
constexpr ir::Threshold<int64_t> kCachedBytes(512 << 10);
// Each owner reads all the starts, and must update about this much for each.
constexpr int64_t kBytesPerOwner = 8;
constexpr int64_t kLeastOwners = 8;
constexpr int64_t kMostOwners = 128;

}  // namespace

ScatterPlan::ScatterPlan(const ir::Op& scatter) {
  const WindowMap map = WindowMap::OfScatter(scatter);
  const Shape& updates = scatter.operands.back()->shape;
  const auto size = [&](const Dims& positions) {
    return std::max<int64_t>(Product(ir::Pick(updates.dims, positions)), 1);
  };
  parts = size(map.BatchingPositions()) * size(map.OuterPositions());
  windows = size(map.start_positions) / size(map.BatchingPositions());
  window_elements = size(map.window_positions) / size(map.OuterPositions());
  window_bytes = window_elements * ByteWidth(updates.type);
  in_lanes = window_elements == 1 && scatter.results.size() == 1;
  parts_in_lanes = parts > kMostOwners || updates.byte_size() < kLeastSharedBytes;

  if (has_enough_parts() || windows <= 1 || updates.byte_size() < kLeastSharedBytes ||
      (!is_wide() && scatter.shape().byte_size() / parts <= kCachedBytes)) {
    return;
  }
  const int64_t most = std::clamp(window_bytes / kBytesPerOwner, kLeastOwners, kMostOwners);
  for (int64_t d = 0; d < std::ssize(map.operand_dims); ++d) {
    const int64_t rows = map.operand_dims[d];
    if (ir::Contains(map.started_dimensions, d) && map.window_sizes[d] == 1 &&
        rows <= std::numeric_limits<int32_t>::max() && std::min(rows, most) > owner_count) {
      owner_count = std::min(rows, most);
      owned_dimension = d;
    }
  }
}

bool ScatterPlan::has_enough_parts() const { return parts >= kEnoughParts; }

bool ScatterPlan::is_wide() const { return window_bytes >= kWideBytes; }

}  // namespace tilerun::loops
