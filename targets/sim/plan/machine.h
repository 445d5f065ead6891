// The compute tiles of a chip, and the few rules from which every cost is made.
#pragma once

#include <cstdint>

#include "base/shape.h"
#include "config/chip.pb.h"
#include "config/options.pb.h"

namespace tilerun::tiles {

// An array lies in row-major order on `tiles` consecutive tiles. The last may hold less.
struct Spread {
  int64_t tiles = 0;
  int64_t tile_bytes = 0;
};

// The time of the slowest tile, in cycles.
struct Phases {
  double sync = 0;
  double exchange = 0;
  double compute = 0;

  double total() const { return sync + exchange + compute; }
  void Add(const Phases& other, double times = 1) {
    sync += other.sync * times;
    exchange += other.exchange * times;
    compute += other.compute * times;
  }
};

// Borrows the chip and the settings, which have their defaults filled in.
class Machine {
 public:
  Machine(const config::Chip& chip, const config::Sim& sim);

  const config::Chip& chip() const { return chip_; }
  const config::Sim& sim() const { return sim_; }
  int64_t tiles() const { return tiles_; }

  // What arrays and buffers may take of one tile, and what one step's buffers aim to stay within.
  int64_t usable_tile_bytes() const { return usable_tile_bytes_; }
  int64_t buffer_budget() const { return buffer_budget_; }

  Spread SpreadOf(int64_t bytes) const;
  double TileElements(const Shape& shape) const;

  // How many vector instructions cover that many elements.
  double Vectors(double elements, ElementType type) const;

  // A sync and an exchange in which no tile receives more than `bytes`; nothing if that is 0.
  Phases Exchange(double bytes) const;

  // A compute step whose inner loops take `cycles`.
  Phases Compute(double cycles) const;

 private:
  const config::Chip& chip_;
  const config::Sim& sim_;
  int64_t tiles_;
  int64_t usable_tile_bytes_;
  int64_t buffer_budget_;
  int64_t grain_;  // The least of an array that is worth a tile.
};

}  // namespace tilerun::tiles
