#include "driver/sharded/shard_layout.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/arithmetic.h"
#include "base/box_copy.h"
#include "base/status.h"

namespace tilerun {
namespace {

using Kind = Sharding::Kind;

Dims PartCounts(const Sharding& sharding, int64_t rank) {
  return sharding.kind() == Kind::kTiled ? sharding.tiles() : Dims(rank, 1);
}

// The device's place in the grid of parts.
Dims PartOf(const Sharding& sharding, int64_t rank, int64_t device) {
  return sharding.ShardBox({.dims = PartCounts(sharding, rank)}, device).start;
}

bool HasNothing(const Sharding& sharding, int64_t device) {
  return sharding.kind() == Kind::kMaximal && device != sharding.devices()[0];
}

absl::Status CheckKind(const Sharding& sharding) {
  const auto is_plain = [](Kind kind) { return kind != Kind::kManual && kind != Kind::kUnreduced; };
  if (is_plain(sharding.kind()) &&
      std::ranges::all_of(sharding.subgroups(), is_plain, &Sharding::Subgroup::kind)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrFormat(
      "the sharding %s is manual or unreduced, so its shards are no parts of one array",
      sharding.ToString()));
}

absl::Status Complete(ShardLayout::Cut& cut, int64_t size, int64_t parts) {
  if (cut.sizes.empty()) {
    const int64_t even = CeilDiv(size, parts);
    for (int64_t part = 0; part < parts; ++part) {
      cut.sizes.push_back(std::clamp<int64_t>(size - part * even, 0, even));
    }
  }
  int64_t left = size;
  for (const int64_t part : cut.sizes) left = part >= 0 && part <= left ? left - part : -1;
  if (std::ssize(cut.sizes) != parts || left != 0) {
    return absl::InvalidArgumentError(
        absl::StrFormat("it needs %d sizes that add up to %d, but has {%s}", parts, size,
                        absl::StrJoin(cut.sizes, ", ")));
  }
  const auto [narrow, wide] = std::minmax(cut.low_halo, cut.high_halo);
  const int64_t limit = parts > 1 || cut.periodic ? std::ranges::min(cut.sizes) : kMaxArrayBytes;
  if (narrow >= 0 && wide <= limit) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("its halos are %d and %d wide, but must be from 0 to %d, its smallest shard",
                      cut.low_halo, cut.high_halo, limit));
}

}  // namespace

absl::StatusOr<ShardLayout> ShardLayout::Create(Shape shape, Sharding sharding,
                                                int64_t device_count, std::vector<Cut> cuts) {
  TILERUN_RETURN_IF_ERROR(shape.Validate());
  if (device_count < 1 || device_count > Sharding::kMaxDevices) {
    return absl::InvalidArgumentError(absl::StrFormat("there must be from 1 to %d devices, not %d",
                                                      Sharding::kMaxDevices, device_count));
  }
  TILERUN_RETURN_IF_ERROR(sharding.Check(shape, device_count));
  TILERUN_RETURN_IF_ERROR(CheckKind(sharding));
  if (cuts.empty()) cuts.resize(shape.rank());
  if (std::ssize(cuts) != shape.rank()) {
    return absl::InvalidArgumentError(
        absl::StrFormat("there are %d cuts for %s", cuts.size(), shape.ToString()));
  }
  ShardLayout layout;
  layout.shard_shape_ = shape;
  const Dims parts = PartCounts(sharding, shape.rank());
  for (int64_t d = 0; d < shape.rank(); ++d) {
    Cut& cut = cuts[d];
    TILERUN_RETURN_IF_ERROR(
        WithContext(Complete(cut, shape.dims[d], parts[d]), absl::StrFormat("dimension %d", d)));
    layout.shard_shape_.dims[d] = cut.low_halo + std::ranges::max(cut.sizes) + cut.high_halo;
  }
  TILERUN_RETURN_IF_ERROR(layout.shard_shape_.Validate());
  layout.shape_ = std::move(shape);
  layout.sharding_ = std::move(sharding);
  layout.device_count_ = device_count;
  layout.cuts_ = std::move(cuts);
  return layout;
}

Sharding::Box ShardLayout::BoxOf(int64_t device) const {
  if (sharding_.kind() != Kind::kTiled) return sharding_.ShardBox(shape_, device);
  Sharding::Box box;
  for (size_t d = 0; const int64_t part : PartOf(sharding_, shape_.rank(), device)) {
    const Dims& sizes = cuts_[d++].sizes;
    box.start.push_back(std::reduce(sizes.begin(), sizes.begin() + part));
    box.limit.push_back(box.start.back() + sizes[part]);
  }
  return box;
}

bool ShardLayout::HasShardsOf(const Sharding& other) const {
  const int64_t rank = shape_.rank();
  for (int64_t device = 0; device < device_count_; ++device) {
    if (PartOf(other, rank, device) != PartOf(sharding_, rank, device) ||
        HasNothing(other, device) != HasNothing(sharding_, device)) {
      return false;
    }
  }
  return true;
}

absl::Status ShardLayout::CheckSize(size_t whole_bytes) const {
  if (std::cmp_equal(whole_bytes, shape_.byte_size())) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat("%s has %d bytes, not %d", shape_.ToString(),
                                                    shape_.byte_size(), whole_bytes));
}

Shape ShardLayout::OwnShape(int64_t device) const {
  auto [start, sizes] = BoxOf(device);
  for (size_t d = 0; d < sizes.size(); ++d) sizes[d] -= start[d];
  return shape_.WithDims(std::move(sizes));
}

Dims ShardLayout::LowHalos() const {
  Dims halos(cuts_.size());
  std::ranges::transform(cuts_, halos.begin(), &Cut::low_halo);
  return halos;
}

absl::StatusOr<std::vector<HostShard>> ShardLayout::Split(std::span<const std::byte> whole,
                                                          Padding padding) const {
  TILERUN_RETURN_IF_ERROR(CheckSize(whole.size()));
  const bool pads = padding == Padding::kZeros;
  std::vector<HostShard> shards(device_count_);
  for (int64_t device = 0; HostShard& shard : shards) {
    const Shape own = OwnShape(device);
    shard.shape = pads ? shard_shape_ : own;
    shard.bytes.resize(shard.shape.byte_size());
    CopyBox(own, whole.data(), {shape_.dims, BoxOf(device++).start}, shard.bytes.data(),
            {shard.shape.dims, pads ? LowHalos() : Dims(own.rank(), 0)});
  }
  return shards;
}

absl::Status ShardLayout::Join(std::span<const HostShard> shards,
                               std::span<std::byte> whole) const {
  TILERUN_RETURN_IF_ERROR(CheckSize(whole.size()));
  if (std::ssize(shards) != device_count_) {
    return absl::InvalidArgumentError(
        absl::StrFormat("there are %d shards for %d devices", shards.size(), device_count_));
  }
  std::set<Dims> joined;
  for (int64_t device = 0; device < device_count_; ++device) {
    const auto& [shape, bytes] = shards[device];
    const Shape own = OwnShape(device);
    if ((shape != own && shape != shard_shape_) ||
        std::cmp_not_equal(bytes.size(), shape.byte_size())) {
      return absl::InvalidArgumentError(
          absl::StrFormat("shard %d must be %s or %s, but is %s in %d bytes", device,
                          own.ToString(), shard_shape_.ToString(), shape.ToString(), bytes.size()));
    }
    if (HasNothing(sharding_, device)) continue;
    if (!joined.insert(PartOf(sharding_, own.rank(), device)).second) continue;
    CopyBox(own, bytes.data(), {shape.dims, shape == own ? Dims(own.rank(), 0) : LowHalos()},
            whole.data(), {shape_.dims, BoxOf(device).start});
  }
  return absl::OkStatus();
}

}  // namespace tilerun
