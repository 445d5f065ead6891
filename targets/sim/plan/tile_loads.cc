#include "targets/sim/plan/tile_loads.h"

#include <algorithm>
#include <bit>

#include "targets/sim/plan/saturating.h"

namespace tilerun::tiles {

int64_t Placement::BytesOn(int64_t tile, int64_t tile_count) const {
  const int64_t before = (tile - first_tile + tile_count) % tile_count;
  return std::clamp<int64_t>(bytes - Times(before, spread.tile_bytes), 0, spread.tile_bytes);
}

TileLoads::TileLoads(int64_t tiles)
    : tiles_(tiles),
      leaves_(static_cast<int64_t>(std::bit_ceil<uint64_t>(tiles))),
      nodes_(2 * leaves_) {}

std::vector<double> TileLoads::ByTile() const {
  std::vector<double> loads(tiles_);
  double load = 0;
  for (int64_t tile = 0; tile < tiles_; ++tile) loads[tile] = load += nodes_[leaves_ + tile].sum;
  return loads;
}

void TileLoads::Change(const Placement& placement, double sign) {
  if (placement.bytes == 0) return;
  const int64_t full = placement.spread.tiles - 1;
  const int64_t last = (placement.first_tile + full) % tiles_;
  AddToRange(placement.first_tile, full, sign * Real(placement.spread.tile_bytes));
  AddToRange(last, 1, sign * Real(placement.BytesOn(last, tiles_)));
  total_ += sign * Real(placement.bytes);
}

void TileLoads::AddToRange(int64_t first, int64_t count, double bytes) {
  if (count == 0) return;
  AddFrom(first, bytes);
  const int64_t end = first + count;
  if (end > tiles_) AddFrom(0, bytes);
  if (end != tiles_) AddFrom(end % tiles_, -bytes);
}

void TileLoads::AddFrom(int64_t tile, double bytes) {
  int64_t at = leaves_ + tile;
  nodes_[at].highest = nodes_[at].sum += bytes;
  for (at /= 2; at >= 1; at /= 2) {
    const Node& left = nodes_[2 * at];
    const Node& right = nodes_[2 * at + 1];
    nodes_[at] = {left.sum + right.sum, std::max(left.highest, left.sum + right.highest)};
  }
}

}  // namespace tilerun::tiles
