// The one interface that a new device implements. See docs/new-device.md.
#pragma once

#include <cstddef>
#include <cstdint>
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

  // "tilecpu:0"
  std::string Name() const { return platform + ":" + std::to_string(ordinal); }
};

// A device's memory, and the ways into and out of it. Executor builds all else on this, and has
// checked every argument: ranges are not empty, lie inside a live allocation and do not overlap,
// and allocations stay within `memory_bytes`.
//
// Every call blocks until it is done, and several threads may call at once. Thunks run on the
// host's CPUs, so a device that runs programs returns addresses that the host can use.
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

  // Only a simulated device has one, which lives as long as the device. Internal to driver/.
  virtual DeviceModel* model() { return nullptr; }
};

}  // namespace tilerun
