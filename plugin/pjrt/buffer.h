#pragma once

#include <utility>
#include <vector>

#include "driver/executor/tensor_control.h"
#include "plugin/pjrt/device.h"
#include "plugin/pjrt/layouts.h"

// The framework's handle on an array. Any thread may use it.
struct PJRT_Buffer {
  // `held` is the array's transpose into that layout.
  PJRT_Buffer(tilerun::TensorRef held, tilerun::pjrt::Memory& home, tilerun::pjrt::Layout* order)
      : tensor(std::move(held)),
        memory(&home),
        layout(order),
        transposed_dims(order->is_row_major ? tilerun::Dims()
                                            : order->FromStored(tensor->shape().dims)) {}

  const tilerun::Dims& dims() const {
    return layout->is_row_major ? tensor->shape().dims : transposed_dims;
  }

  // For `tensor`, to copy it into a host array of that layout.
  absl::StatusOr<tilerun::Dims> HostStrides(const PJRT_Buffer_MemoryLayout* host_layout) const;

  const tilerun::TensorRef tensor;
  tilerun::pjrt::Memory* const memory;
  tilerun::pjrt::Layout* const layout;
  const tilerun::Dims transposed_dims;

  // One for each NumPy view. One lock in buffer.cc guards these for all buffers.
  std::vector<tilerun::ExternalReference> external_references;
};

namespace tilerun::pjrt {

// Says that the user wants the host array at `data` shared, not copied, when this thread next puts
// it on a device. Null takes that back.
void ShareHostArray(const void* data);

}  // namespace tilerun::pjrt
