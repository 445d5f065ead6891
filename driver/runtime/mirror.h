// Internal to driver/ and targets/.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "driver/executor/allocator.h"
#include "driver/runtime/buffer_plan.h"
#include "driver/runtime/run_context.h"

namespace tilerun::runtime {

// The memory of one run that the host and a device share the work of. Each allocation may have a
// copy on either side. This knows which bytes of each are stale, and moves them when they are read,
// so a value crosses the link at most once for each time that it is written.
//
// Only the run's own thread may call. The compiler puts only collectives on side streams, and those
// start on that thread.
class Mirror {
 public:
  enum Side : uint8_t { kHost, kDevice };

  // `homes` are by allocation: where the parameters and constants are, and the results must be
  // left.
  Mirror(Allocator& allocator, const BufferPlan& plan, std::span<const BlockRef> homes);
  ~Mirror();

  // By allocation. Each is null until a Use on the host has named it.
  std::span<std::byte* const> host_addresses() const { return host_addresses_; }
  // After a Use on the device has named it.
  std::byte* DeviceAddress(const Slice& slice) const;

  // Before work on `side` that reads these slices, and writes every byte of those.
  absl::Status Use(Side side, std::span<const Slice> reads, std::span<const Slice> writes);

  // Copies on the device if the source is there, and otherwise on the host.
  absl::Status Copy(const Slice& from, const Slice& to);

  // Ask for it before each launch.
  absl::StatusOr<DeviceStream*> StreamForLaunch();
  absl::Status Synchronize();

  // Last, with the outcome of the thunks. It waits for the device, and brings the results home.
  absl::Status Finish(absl::Status outcome);

 private:
  struct Copies;

  absl::Status Provide(Side side, uint32_t allocation);
  absl::Status Refresh(Side side, const Slice& slice);

  Allocator& allocator_;
  const BufferPlan& plan_;
  std::vector<Copies> copies_;  // By allocation.
  std::vector<std::byte*> host_addresses_;
  std::unique_ptr<DeviceStream> stream_;
  bool stream_is_busy_ = false;
};

}  // namespace tilerun::runtime
