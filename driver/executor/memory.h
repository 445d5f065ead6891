// Untyped device memory, and the figures that describe its use.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "base/export.h"

namespace tilerun {

// Where a buffer's bytes are.
enum class Residency : uint8_t {
  kDevice,
  kHost,  // JAX's "pinned_host". It takes none of the device's memory.
};

// Of device memory, in the sizes asked for. Memory counts until queued work has let go of it,
// except that a device which pages its arrays counts those that are on it and can be used.
struct MemoryStats {
  int64_t bytes_in_use = 0;
  int64_t peak_bytes_in_use = 0;
  int64_t allocation_count = 0;  // Since the device was opened.
  int64_t largest_allocation = 0;
  std::optional<int64_t> bytes_limit;
};

// Traffic since the device was opened. All zero for a device that is the host.
struct LinkStats {
  int64_t bytes_from_host = 0;
  int64_t bytes_to_host = 0;
  int64_t bytes_from_peers = 0;
  int64_t bytes_from_remote = 0;  // These two are to and from a simulated device's remote memory.
  int64_t bytes_to_remote = 0;

  bool operator==(const LinkStats&) const = default;
};

// A range of bytes from Executor::Allocate. Copies and sub-buffers share the allocation, which
// lasts until Executor::Free or until the last of them is gone.
class TILERUN_API DeviceMemory {
 public:
  // Refers to nothing; using it is an error.
  DeviceMemory() = default;

  int64_t size() const { return size_; }

  // A part of this range, which serves wherever the whole does.
  absl::StatusOr<DeviceMemory> SubBuffer(int64_t offset, int64_t size) const;

  // Names the range, for an API that demands an address. Null once it is freed.
  std::byte* UnsafeAddress() const;

 private:
  friend class MemoryCommands;
  struct Lease;

  std::shared_ptr<Lease> lease_;
  int64_t offset_ = 0;
  int64_t size_ = 0;
};

}  // namespace tilerun
