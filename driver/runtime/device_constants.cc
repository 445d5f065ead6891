#include "driver/runtime/device_constants.h"

#include <utility>

#include "base/status.h"
#include "driver/executor/transfer.h"

namespace tilerun::runtime {
namespace {

constexpr int64_t kMaxBytesInCode = 1024;

absl::StatusOr<BlockRef> PlaceOne(const Literal& literal, ExecutorCore& core, bool is_mirrored) {
  const int64_t size = literal.shape().byte_size();
  const bool is_host = core.allocator().description().is_host;
  if (!is_mirrored && (is_host || core.allocator().pages_arrays() || size <= kMaxBytesInCode)) {
    // Nothing writes to an adopted block. The copy of the literal keeps its bytes alive.
    return core.allocator().Adopt(const_cast<std::byte*>(literal.data()), size,
                                  is_host ? Residency::kDevice : Residency::kHost, [literal] {});
  }
  TILERUN_ASSIGN_OR_RETURN(BlockRef block, core.Allocate(size, Residency::kDevice));
  const BlockRange target = BlockRange::Whole(block);
  TILERUN_ASSIGN_OR_RETURN(const Booking booking, BookUpload(target));
  TILERUN_RETURN_IF_ERROR(Upload(literal.data(), target, booking));
  return block;
}

}  // namespace

absl::StatusOr<std::unique_ptr<DeviceConstants>> DeviceConstants::Place(const BufferPlan& plan,
                                                                        ExecutorCore& core,
                                                                        bool is_mirrored) {
  auto constants = std::make_unique<DeviceConstants>();
  constants->is_mirrored = is_mirrored;
  constants->allocator = core.allocator().shared_from_this();
  constants->owners.resize(plan.allocations.size());
  constants->addresses.resize(plan.allocations.size());
  for (size_t i = 0; i < plan.allocations.size(); ++i) {
    const Literal* literal = plan.allocations[i].constant;
    if (literal == nullptr) continue;
    absl::StatusOr<BlockRef> block = PlaceOne(*literal, core, is_mirrored);
    if (!block.ok()) {
      return WithContext(block.status(), "the constant " + literal->shape().ToString());
    }
    constants->addresses[i] = (*block)->data();
    constants->owners[i] = BlockOwner(*std::move(block));
  }
  return constants;
}

}  // namespace tilerun::runtime
