// Internal to driver/.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "driver/executor/executor_core.h"
#include "driver/executor/memory_block.h"
#include "driver/runtime/buffer_plan.h"
#include "driver/runtime/run_model.h"

namespace tilerun::runtime {

// A program's constants, where one device can read them. A device with its own memory gets a copy
// of each large one. Small ones count as part of the code, as those inside kernels do, and
// so do all of them where arrays are paged. For runs with a Mirror, the device gets all.
struct DeviceConstants {
  static absl::StatusOr<std::unique_ptr<DeviceConstants>> Place(const BufferPlan& plan,
                                                                ExecutorCore& core,
                                                                bool is_mirrored);

  std::shared_ptr<Allocator> allocator;       // Tells the devices apart.
  std::unique_ptr<ModelledProgram> modelled;  // Null unless the device is simulated.
  bool is_mirrored = false;                   // Each run on this device needs a Mirror.

  // Both by allocation, and null except for constants. Being an owner keeps a constant that is
  // also a result from being overwritten when that result is donated.
  std::vector<BlockOwner> owners;
  std::vector<std::byte*> addresses;
};

}  // namespace tilerun::runtime
