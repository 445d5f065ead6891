#pragma once

#include <vector>

#include "driver/executor/tensor_control.h"
#include "plugin/pjrt/device.h"

// The framework's handle on an array. Any thread may use it.
struct PJRT_Buffer {
  const tilerun::TensorRef tensor;
  tilerun::pjrt::Memory* const memory;

  // One for each NumPy view. One lock in buffer.cc guards these for all buffers.
  std::vector<tilerun::ExternalReference> external_references;
};

namespace tilerun::pjrt {

// Says that the user wants the host array at `data` shared, not copied, when this thread next puts
// it on a device. Null takes that back.
void ShareHostArray(const void* data);

}  // namespace tilerun::pjrt
