// The toy's memory and streams. A real device would call its driver here.
#pragma once

#include <tilerun/driver/executor/device.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace toy {

inline constexpr const char* kName = "toy";

// How the toy's hardware reaches its memory. A device address is mapped nowhere in the host, which
// would crash on it.
template <typename T = std::byte>
T* Translate(const std::byte* address) {
  return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(address) ^ (uintptr_t{1} << 55));
}

// Like a real queue, it runs its work later than it is launched.
class Stream final : public tilerun::DeviceStream {
 public:
  absl::Status Enqueue(std::function<void()> work);
  absl::Status Synchronize() override;

 private:
  std::vector<std::function<void()>> queue_;
};

std::unique_ptr<tilerun::Device> OpenDevice(int ordinal, int64_t memory_bytes);

}  // namespace toy
