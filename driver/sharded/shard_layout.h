#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/export.h"
#include "base/shape.h"
#include "compiler/spmd/sharding.h"

namespace tilerun {

// A dense row-major array in host memory.
struct HostShard {
  Shape shape;
  std::vector<std::byte> bytes;
};

// Where the elements of one array are on several devices. Along each dimension a device's shard has
// a low halo, its own elements, a high halo, and then padding up to the size of the largest shard.
// An immutable value, which any thread may read.
class TILERUN_API ShardLayout {
 public:
  // How one dimension is cut.
  struct Cut {
    Dims sizes;  // One for each part. If there are none, they are as Sharding::ShardBox has them.
    int64_t low_halo = 0;
    int64_t high_halo = 0;
    bool periodic = false;  // Whether the first and the last part are neighbours.

    bool operator==(const Cut&) const = default;
  };

  enum class Padding : uint8_t {
    kNone,   // A shard has only its own elements, of which there may be none.
    kZeros,  // All have shard_shape(), with zeros in their halos and padding.
  };

  // The sharding is replicated, maximal or tiled. `cuts` is empty, or has one for each dimension.
  // No halo may be wider than a neighbour's own elements.
  static absl::StatusOr<ShardLayout> Create(Shape shape, Sharding sharding, int64_t device_count,
                                            std::vector<Cut> cuts = {});

  const Shape& shape() const { return shape_; }
  const Sharding& sharding() const { return sharding_; }
  int64_t device_count() const { return device_count_; }
  const std::vector<Cut>& cuts() const { return cuts_; }  // With all their sizes.
  const Shape& shard_shape() const { return shard_shape_; }

  // The device's own elements.
  Sharding::Box BoxOf(int64_t device) const;
  // Whether `other`, which suits this array, gives each device the same part.
  bool HasShardsOf(const Sharding& other) const;

  // The whole array is dense and row-major, and there is a shard for each device.
  absl::StatusOr<std::vector<HostShard>> Split(std::span<const std::byte> whole,
                                               Padding padding) const;
  // Each shard may be padded or not.
  absl::Status Join(std::span<const HostShard> shards, std::span<std::byte> whole) const;

  bool operator==(const ShardLayout&) const = default;

 private:
  ShardLayout() = default;

  absl::Status CheckSize(size_t whole_bytes) const;
  Shape OwnShape(int64_t device) const;
  Dims LowHalos() const;

  Shape shape_;
  Sharding sharding_;
  int64_t device_count_ = 1;
  std::vector<Cut> cuts_;
  Shape shard_shape_;
};

}  // namespace tilerun
