#pragma once

#include <utility>

#include "base/export.h"
#include "driver/executor/device.h"

namespace tilerun {

// A device whose memory is carved from the host's: the host itself, or a simulated one.
class TILERUN_API HostBackedDevice : public Device {
 public:
  explicit HostBackedDevice(DeviceDescription description) : description_(std::move(description)) {}

  DeviceDescription Describe() const override { return description_; }
  absl::StatusOr<std::byte*> Allocate(int64_t size) override;
  void Free(std::byte* address, int64_t size) override;
  absl::Status CopyFromHost(const std::byte* host, std::byte* device, int64_t size) override;
  absl::Status CopyToHost(const std::byte* device, std::byte* host, int64_t size) override;
  absl::Status Copy(const std::byte* from, std::byte* to, int64_t size) override;
  absl::Status Fill(std::span<const std::byte> pattern, std::byte* to, int64_t size) override;

 private:
  DeviceDescription description_;
};

}  // namespace tilerun
