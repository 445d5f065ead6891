#include "targets/sim/device/sim_platform.h"

#include <utility>

#include "base/status.h"
#include "config/chips.h"
#include "config/options.h"
#include "driver/executor/host_backed_device.h"
#include "targets/sim/device/simulator.h"

namespace tilerun {
namespace {

constexpr const char* kName = "tilesim";

class SimDevice final : public HostBackedDevice {
 public:
  SimDevice(const DeviceDescription& description, config::Chip chip, const config::Options& options)
      : HostBackedDevice(description), simulator_(description.Name(), std::move(chip), options) {}

  DeviceModel* model() override { return &simulator_; }

 private:
  sim::Simulator simulator_;
};

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const config::Options& options, int ordinal) {
  TILERUN_ASSIGN_OR_RETURN(config::Chip chip, config::ResolveChip(options, ordinal));
  const DeviceDescription description = {.platform = kName,
                                         .ordinal = ordinal,
                                         .kind = chip.name(),
                                         .memory_bytes = config::MemoryBytes(chip),
                                         .host_can_use_addresses = true};
  return std::make_unique<SimDevice>(description, std::move(chip),
                                     config::WithDefaults(config::ForDevice(options, ordinal)));
}

}  // namespace

Platform SimPlatform() { return {kName, OpenDevice}; }

}  // namespace tilerun
