#include "targets/sim/plan/machine.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/arithmetic.h"
#include "config/chips.h"
#include "targets/sim/plan/saturating.h"

namespace tilerun::tiles {
namespace {

constexpr int64_t kGrainBytes = 128;
constexpr int64_t kLeastGrainsPerTile = 64;

}  // namespace

Machine::Machine(const config::Chip& chip, const config::Sim& sim)
    : chip_(chip),
      sim_(sim),
      tiles_(chip.tiles() - sim.io_tiles()),
      usable_tile_bytes_(std::min(chip.bytes_per_tile() - chip.reserved_bytes_per_tile(),
                                  CeilDiv(config::MemoryBytes(chip), chip.tiles()))),
      buffer_budget_(Count(Real(chip.bytes_per_tile()) * sim.matmul_memory_share())),
      grain_(static_cast<int64_t>(std::bit_floor<uint64_t>(
          std::clamp<int64_t>(usable_tile_bytes_ / kLeastGrainsPerTile, 1, kGrainBytes)))) {}

Spread Machine::SpreadOf(int64_t bytes) const {
  if (bytes == 0) return {};
  const int64_t word = std::min<int64_t>(grain_, 4);
  const int64_t tile_bytes =
      std::min(bytes, std::max(grain_, RoundUp(CeilDiv(bytes, tiles_), word)));
  return {CeilDiv(bytes, tile_bytes), tile_bytes};
}

double Machine::TileElements(const Shape& shape) const {
  return Real(CeilDiv(SpreadOf(shape.byte_size()).tile_bytes, std::max(ByteWidth(shape.type), 1)));
}

double Machine::Vectors(double elements, ElementType type) const {
  return std::ceil(elements * ByteWidth(type) / chip_.compute().vector_bytes());
}

Phases Machine::Exchange(double bytes) const {
  if (bytes <= 0 || tiles_ == 1) return {};
  const config::Exchange& exchange = chip_.exchange();
  return {.sync = Real(exchange.sync_cycles()),
          .exchange = exchange.latency_cycles() + bytes / exchange.bytes_per_cycle()};
}

Phases Machine::Compute(double cycles) const {
  return {.compute = chip_.compute().launch_cycles() + cycles};
}

}  // namespace tilerun::tiles
