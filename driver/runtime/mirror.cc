#include "driver/runtime/mirror.h"

#include <array>
#include <boost/icl/interval_set.hpp>
#include <utility>

#include "base/status.h"
#include "driver/executor/host_bytes.h"
#include "driver/executor/transfer.h"

namespace tilerun::runtime {
namespace {

using Ranges = boost::icl::interval_set<int64_t>;

Ranges::interval_type RangeOf(const Slice& slice) {
  return Ranges::interval_type::right_open(slice.offset, slice.offset + slice.size);
}

Mirror::Side Other(Mirror::Side side) {
  return side == Mirror::kHost ? Mirror::kDevice : Mirror::kHost;
}

}  // namespace

struct Mirror::Copies {
  Side home = kDevice;
  bool is_shared = false;          // Both sides use the device's block, so nothing is ever stale.
  std::array<BlockRef, 2> blocks;  // By side.
  std::array<Ranges, 2> stale;
};

Mirror::Mirror(Allocator& allocator, const BufferPlan& plan, std::span<const BlockRef> homes)
    : allocator_(allocator), plan_(plan), copies_(homes.size()), host_addresses_(homes.size()) {
  for (size_t index = 0; index < homes.size(); ++index) {
    const BufferPlan::Allocation& allocation = plan.allocations[index];
    Copies& copies = copies_[index];
    copies.home = homes[index]->residency() == Residency::kDevice ? kDevice : kHost;
    copies.is_shared = copies.home == kDevice && allocator.description().host_can_use_addresses;
    copies.blocks[copies.home] = homes[index];
    if (copies.is_shared || copies.home == kHost) {
      host_addresses_[index] = homes[index]->data();
    } else if (allocation.constant != nullptr) {
      host_addresses_[index] = const_cast<std::byte*>(allocation.constant->data());  // Only read.
    }
    if (allocation.kind == proto::Allocation::PARAMETER && !copies.is_shared) {
      copies.stale[Other(copies.home)] += RangeOf({.size = allocation.size});
    }
  }
}

Mirror::~Mirror() = default;

std::byte* Mirror::DeviceAddress(const Slice& slice) const {
  return copies_[slice.allocation].blocks[kDevice]->data() + slice.offset;
}

absl::Status Mirror::Use(Side side, std::span<const Slice> reads, std::span<const Slice> writes) {
  for (const Slice& slice : reads) {
    TILERUN_RETURN_IF_ERROR(Provide(side, slice.allocation));
    TILERUN_RETURN_IF_ERROR(Refresh(side, slice));
  }
  for (const Slice& slice : writes) {
    TILERUN_RETURN_IF_ERROR(Provide(side, slice.allocation));
    Copies& copies = copies_[slice.allocation];
    if (copies.is_shared) continue;
    copies.stale[side] -= RangeOf(slice);
    copies.stale[Other(side)] += RangeOf(slice);
  }
  return absl::OkStatus();
}

absl::Status Mirror::Provide(Side side, uint32_t allocation) {
  Copies& copies = copies_[allocation];
  if (copies.is_shared) return side == kHost ? Synchronize() : absl::OkStatus();
  if (side == kHost ? host_addresses_[allocation] != nullptr : copies.blocks[kDevice] != nullptr) {
    return absl::OkStatus();
  }
  TILERUN_ASSIGN_OR_RETURN(
      copies.blocks[side],
      allocator_.Allocate(plan_.allocations[allocation].size,
                          side == kHost ? Residency::kHost : Residency::kDevice));
  if (side == kHost) host_addresses_[allocation] = copies.blocks[kHost]->data();
  return absl::OkStatus();
}

absl::Status Mirror::Refresh(Side side, const Slice& slice) {
  Copies& copies = copies_[slice.allocation];
  const Ranges missing = copies.stale[side] & RangeOf(slice);
  for (const auto& range : missing) {
    TILERUN_RETURN_IF_ERROR(Synchronize());
    const BlockRange on_device = {copies.blocks[kDevice], range.lower(),
                                  range.upper() - range.lower()};
    std::byte* const on_host = host_addresses_[slice.allocation] + range.lower();
    TILERUN_RETURN_IF_ERROR(side == kHost ? Download(on_device, on_host, Booking())
                                          : Upload(on_host, on_device, Booking()));
    copies.stale[side] -= range;
  }
  return absl::OkStatus();
}

absl::Status Mirror::Copy(const Slice& from, const Slice& to) {
  const bool on_device =
      copies_[to.allocation].home == kDevice &&
      !boost::icl::intersects(copies_[from.allocation].stale[kDevice], RangeOf(from));
  TILERUN_RETURN_IF_ERROR(Use(on_device ? kDevice : kHost, {&from, 1}, {&to, 1}));
  if (!on_device) {
    CopyBytes(host_addresses_[from.allocation] + from.offset,
              host_addresses_[to.allocation] + to.offset, to.size);
    return absl::OkStatus();
  }
  TILERUN_RETURN_IF_ERROR(Synchronize());
  return Transfer({copies_[from.allocation].blocks[kDevice], from.offset, from.size},
                  {copies_[to.allocation].blocks[kDevice], to.offset, to.size}, Booking());
}

absl::StatusOr<DeviceStream*> Mirror::StreamForLaunch() {
  if (stream_ == nullptr) {
    TILERUN_ASSIGN_OR_RETURN(stream_, allocator_.device().OpenStream());
    if (stream_ == nullptr) return absl::InvalidArgumentError("the device opened no stream");
  }
  stream_is_busy_ = true;
  return stream_.get();
}

absl::Status Mirror::Synchronize() {
  if (!std::exchange(stream_is_busy_, false)) return absl::OkStatus();
  const absl::Status status = CatchAll([&] { return stream_->Synchronize(); });
  return status.ok() ? status
                     : WithContext(status, "a kernel on " + allocator_.description().Name());
}

absl::Status Mirror::Finish(absl::Status outcome) {
  outcome.Update(Synchronize());
  TILERUN_RETURN_IF_ERROR(outcome);
  for (const BufferPlan::Result& result : plan_.results) {
    const BufferPlan::Allocation& allocation = plan_.allocations[result.allocation];
    const Copies& copies = copies_[result.allocation];
    TILERUN_RETURN_IF_ERROR(Refresh(copies.home, {result.allocation, 0, allocation.size}));
    if (allocation.written && copies.home == kDevice) copies.blocks[kDevice]->set_dirty(true);
  }
  return absl::OkStatus();
}

}  // namespace tilerun::runtime
