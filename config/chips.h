// The chips that tilesim can model.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "config/chip.pb.h"
#include "config/options.pb.h"

namespace tilerun::config {

inline constexpr const char* kDefaultModel = "mk2";
inline constexpr int64_t kMaxTiles = int64_t{1} << 20;
inline constexpr int64_t kMaxBytesPerTile = int64_t{1} << 40;

// A built-in model, named in any letter case, or the description in the file at that path. Every
// speed is set.
absl::StatusOr<Chip> LoadChip(const std::string& model);

// The chip of tilesim device `ordinal`: its model, with the overrides in `options` applied.
absl::StatusOr<Chip> ResolveChip(const Options& options, int ordinal);

// How many bytes of arrays the chip holds.
int64_t MemoryBytes(const Chip& chip);

// How long one transfer over a link of the chip takes, latency included.
int64_t TransferCycles(const Chip& chip, const Link& link, int64_t bytes);

}  // namespace tilerun::config
