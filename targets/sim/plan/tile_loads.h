#pragma once

#include <cstdint>
#include <vector>

#include "targets/sim/plan/machine.h"

namespace tilerun::tiles {

// Where an array or a buffer lies. After the last tile comes tile 0.
struct Placement {
  int64_t first_tile = 0;
  Spread spread;
  int64_t bytes = 0;

  int64_t BytesOn(int64_t tile, int64_t tile_count) const;
};

// How many bytes each tile holds. A change takes time logarithmic in the number of tiles. Sums are
// doubles, which are exact for all that could fit and do not overflow for what could not.
class TileLoads {
 public:
  explicit TileLoads(int64_t tiles);

  void Add(const Placement& placement) { Change(placement, 1); }
  void Remove(const Placement& placement) { Change(placement, -1); }

  double total() const { return total_; }
  double fullest() const { return nodes_[1].highest; }
  std::vector<double> ByTile() const;

 private:
  // A tree over the differences between each tile's load and that of the tile before it.
  struct Node {
    double sum = 0;
    double highest = 0;  // Of the sums of its first differences.
  };

  void Change(const Placement& placement, double sign);
  void AddToRange(int64_t first, int64_t count, double bytes);
  void AddFrom(int64_t tile, double bytes);

  int64_t tiles_;
  int64_t leaves_;
  std::vector<Node> nodes_;
  double total_ = 0;
};

}  // namespace tilerun::tiles
