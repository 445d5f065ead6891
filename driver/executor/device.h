// What a new device implements to hold memory. See docs/new-device.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "base/aligned_bytes.h"
#include "base/export.h"

namespace tilerun {

class DeviceModel;

struct DeviceDescription {
  std::string platform;  // "tilecpu"
  int ordinal = 0;
  std::string kind;  // The model, such as "cpu".

  // Unset if only the host's memory limits it.
  std::optional<int64_t> memory_bytes;

  // The device is the host itself. It has no host link, its arrays may alias the caller's, and
  // small programs run on the caller's thread.
  bool is_host = false;

  // The host can read and write the device's memory at its addresses. If not, nothing of Tilerun's
  // dereferences one, and ops that run on the host work on copies.
  bool host_can_use_addresses = is_host;

  // "tilecpu:0"
  std::string Name() const { return platform + ":" + std::to_string(ordinal); }
};

// A queue of one device's kernels, which run in the order of their launches. One thread at a time
// calls.
class TILERUN_API DeviceStream {
 public:
  virtual ~DeviceStream() = default;

  // Waits until all that was launched has ended, and returns the first error. Once it returns, with
  // an error too, no kernel may touch its arrays.
  virtual absl::Status Synchronize() = 0;
};

// A device's memory, and the ways into and out of it. Executor builds all else on this, and has
// checked every argument: ranges are not empty, lie inside a live allocation and do not overlap,
// and allocations stay within `memory_bytes`.
//
// Every call blocks until it is done, and several threads may call at once.
class TILERUN_API Device {
 public:
  virtual ~Device() = default;

  virtual DeviceDescription Describe() const = 0;

  // At least one byte, on a multiple of kAlignment.
  virtual absl::StatusOr<std::byte*> Allocate(int64_t size) = 0;
  virtual void Free(std::byte* address, int64_t size) = 0;

  virtual absl::Status CopyFromHost(const std::byte* host, std::byte* device, int64_t size) = 0;
  virtual absl::Status CopyToHost(const std::byte* device, std::byte* host, int64_t size) = 0;
  // `from` is on this device or on another of its platform.
  virtual absl::Status Copy(const std::byte* from, std::byte* to, int64_t size) = 0;
  // `size` is a multiple of the pattern's, which is 1 or 4.
  virtual absl::Status Fill(std::span<const std::byte> pattern, std::byte* to, int64_t size) = 0;

  // For a device that computes. Each run that launches a kernel opens one, and synchronises it
  // before each call above and before it ends.
  virtual absl::StatusOr<std::unique_ptr<DeviceStream>> OpenStream() {
    return absl::UnimplementedError("the device has kernels, but does not implement OpenStream");
  }

  // Only a simulated device has one, which lives as long as the device. Internal to driver/.
  virtual DeviceModel* model() { return nullptr; }
};

}  // namespace tilerun
