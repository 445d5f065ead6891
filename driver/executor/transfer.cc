#include "driver/executor/transfer.h"

#include <utility>

#include "base/packing.h"
#include "base/status.h"
#include "base/strided_copy.h"
#include "driver/executor/allocator.h"
#include "driver/executor/host_bytes.h"

namespace tilerun {
namespace {

bool IsOnHost(const MemoryBlock& block) { return block.allocator().IsOnHost(block.residency()); }

Dims DenseByteStrides(const Shape& shape) {
  Dims strides = RowMajorStrides(shape.dims);
  for (int64_t& stride : strides) stride *= ByteWidth(shape.type);
  return strides;
}

// The block itself if the host can work in it, and otherwise host memory of its size.
absl::StatusOr<BlockRef> HostSideOf(const BlockRef& block) {
  if (IsOnHost(*block)) return block;
  return block->allocator().Allocate(block->size(), Residency::kHost);
}

absl::Status Failed(const absl::Status& status, const char* what, const Allocator& allocator) {
  return WithContext(status, what + allocator.description().Name());
}

// The model that has a say in what happens to `range`, if any.
DeviceModel* ModelOf(const BlockRange& range) {
  if (range.size == 0 || range.block->residency() == Residency::kHost) return nullptr;
  return range.block->allocator().model();
}

// Whether a copy can go from one device's memory to the other's, and not by way of the host.
bool IsDirect(const MemoryBlock& from, const MemoryBlock& to) {
  return from.residency() == Residency::kDevice && to.residency() == Residency::kDevice &&
         !from.is_paged() && !to.is_paged() &&
         from.allocator().description().platform == to.allocator().description().platform;
}

absl::Status Deliver(Allocator& allocator, TransferNumber transfer, std::byte* data, int64_t size) {
  if (transfer == kNoTransfer) return absl::OkStatus();
  return allocator.model()->Deliver(transfer, std::span(data, size));
}

// Host memory for the elements of a packed array, with a byte for each.
absl::StatusOr<BlockRef> RoomToUnpack(const Shape& shape, const BlockRef& packed) {
  return packed->allocator().Allocate(shape.byte_size(), Residency::kHost);
}

// These two move an array between the host's layout and a block that the host can work in.
absl::Status WriteStored(const Shape& shape, const std::byte* from,
                         std::span<const int64_t> byte_strides, const BlockRef& to) {
  BlockRef dense = to;
  if (!IsRowMajor(shape, byte_strides)) {
    if (IsPacked(shape.type)) {
      TILERUN_ASSIGN_OR_RETURN(dense, RoomToUnpack(shape, to));
    }
    StridedCopy(shape.dims, ByteWidth(shape.type), from, byte_strides, dense->data(),
                DenseByteStrides(shape));
    from = dense->data();
  }
  if (IsPacked(shape.type)) PackPairs(from, to->data(), shape.element_count());
  return absl::OkStatus();
}

absl::Status ReadStored(const Shape& shape, BlockRef from, std::byte* to,
                        std::span<const int64_t> byte_strides) {
  if (IsPacked(shape.type)) {
    if (IsRowMajor(shape, byte_strides)) {
      UnpackPairs(from->data(), to, shape.element_count());
      return absl::OkStatus();
    }
    TILERUN_ASSIGN_OR_RETURN(BlockRef dense, RoomToUnpack(shape, from));
    UnpackPairs(from->data(), dense->data(), shape.element_count());
    from = std::move(dense);
  }
  StridedCopy(shape.dims, ByteWidth(shape.type), from->data(), DenseByteStrides(shape), to,
              byte_strides);
  return absl::OkStatus();
}

bool IsAsStored(const Shape& shape, std::span<const int64_t> byte_strides) {
  return !IsPacked(shape.type) && IsRowMajor(shape, byte_strides);
}

}  // namespace

absl::StatusOr<Booking> BookUpload(const BlockRange& to) {
  Booking booking;
  if (DeviceModel* model = ModelOf(to)) {
    TILERUN_ASSIGN_OR_RETURN(booking.upload, model->BookUpload(to));
  }
  return booking;
}

absl::StatusOr<Booking> BookDownload(const BlockRange& from) {
  Booking booking;
  if (DeviceModel* model = ModelOf(from)) {
    TILERUN_ASSIGN_OR_RETURN(booking.download, model->BookDownload(from));
  }
  return booking;
}

absl::StatusOr<Booking> BookTransfer(const BlockRange& from, const BlockRange& to) {
  if (!IsDirect(*from.block, *to.block)) {
    TILERUN_ASSIGN_OR_RETURN(const Booking first, BookDownload(from));
    TILERUN_ASSIGN_OR_RETURN(const Booking second, BookUpload(to));
    return Booking{.download = first.download, .upload = second.upload};
  }
  DeviceModel* const source = ModelOf(from);
  DeviceModel* const target = ModelOf(to);
  if (source != nullptr) TILERUN_RETURN_IF_ERROR(source->BookCopy(from, to));
  if (target != nullptr && target != source) TILERUN_RETURN_IF_ERROR(target->BookCopy(from, to));
  return Booking();
}

absl::Status Upload(const std::byte* from, const BlockRange& to, const Booking& booking) {
  if (to.size == 0 || to.block->residency() == Residency::kHost) {
    CopyBytes(from, to.data(), to.size);
    return absl::OkStatus();
  }
  Allocator& allocator = to.block->allocator();
  const absl::Status status = allocator.device().CopyFromHost(from, to.data(), to.size);
  if (!status.ok()) return Failed(status, "copying from the host to ", allocator);
  if (allocator.model() != nullptr) return Deliver(allocator, booking.upload, to.data(), to.size);
  allocator.CountTraffic({.bytes_from_host = to.size});
  return absl::OkStatus();
}

absl::Status Download(const BlockRange& from, std::byte* to, const Booking& booking) {
  if (from.size == 0 || from.block->residency() == Residency::kHost) {
    CopyBytes(from.data(), to, from.size);
    return absl::OkStatus();
  }
  Allocator& allocator = from.block->allocator();
  const absl::Status status = allocator.device().CopyToHost(from.data(), to, from.size);
  if (!status.ok()) return Failed(status, "copying to the host from ", allocator);
  if (allocator.model() != nullptr) return Deliver(allocator, booking.download, to, from.size);
  allocator.CountTraffic({.bytes_to_host = from.size});
  from.block->set_dirty(false);
  return absl::OkStatus();
}

absl::Status Transfer(const BlockRange& from, const BlockRange& to, const Booking& booking) {
  if (to.size == 0) return absl::OkStatus();
  Allocator& source = from.block->allocator();
  Allocator& target = to.block->allocator();
  if (IsDirect(*from.block, *to.block)) {
    const absl::Status status = target.device().Copy(from.data(), to.data(), to.size);
    if (!status.ok()) return Failed(status, "copying to ", target);
    if (target.model() != nullptr) return absl::OkStatus();
    if (&source != &target) target.CountTraffic({.bytes_from_peers = to.size});
    to.block->set_dirty(from.block->dirty());
    return absl::OkStatus();
  }
  if (IsOnHost(*from.block)) return Upload(from.data(), to, booking);
  // A paged block that is being filled waits on the host.
  if (IsOnHost(*to.block) || to.block->is_paged()) return Download(from, to.data(), booking);
  TILERUN_ASSIGN_OR_RETURN(const BlockRef staging, source.Allocate(from.size, Residency::kHost));
  TILERUN_RETURN_IF_ERROR(Download(from, staging->data(), booking));
  return Upload(staging->data(), to, booking);
}

absl::Status UploadArray(const Shape& shape, const std::byte* from,
                         std::span<const int64_t> byte_strides, const BlockRef& to,
                         const Booking& booking) {
  if (IsAsStored(shape, byte_strides)) return Upload(from, BlockRange::Whole(to), booking);
  TILERUN_ASSIGN_OR_RETURN(const BlockRef dense, HostSideOf(to));
  TILERUN_RETURN_IF_ERROR(WriteStored(shape, from, byte_strides, dense));
  return dense == to ? absl::OkStatus() : Upload(dense->data(), BlockRange::Whole(to), booking);
}

absl::Status DownloadArray(const Shape& shape, const BlockRef& from, std::byte* to,
                           std::span<const int64_t> byte_strides, const Booking& booking) {
  if (IsAsStored(shape, byte_strides)) return Download(BlockRange::Whole(from), to, booking);
  TILERUN_ASSIGN_OR_RETURN(const BlockRef dense, HostSideOf(from));
  if (dense != from) {
    TILERUN_RETURN_IF_ERROR(Download(BlockRange::Whole(from), dense->data(), booking));
  }
  return ReadStored(shape, dense, to, byte_strides);
}

}  // namespace tilerun
