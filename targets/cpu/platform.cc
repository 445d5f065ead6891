#include "targets/cpu/platform.h"

#include "driver/executor/host_backed_device.h"

namespace tilerun {
namespace {

constexpr const char* kName = "tilecpu";

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const config::Options&, int ordinal) {
  return std::make_unique<HostBackedDevice>(
      DeviceDescription{.platform = kName, .ordinal = ordinal, .kind = "cpu", .is_host = true});
}

}  // namespace

Platform CpuPlatform() { return {kName, OpenDevice}; }

}  // namespace tilerun
