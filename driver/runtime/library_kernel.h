#pragma once

#include <cstddef>
#include <span>

#include "absl/status/status.h"
#include "driver/executor/run_info.h"

namespace tilerun {

// One op, planned for its shapes. It splits work over the shared pool, but the order of every sum
// follows from the shapes alone, so the bits of a result never depend on the number of threads.
class LibraryKernel {
 public:
  virtual ~LibraryKernel() = default;

  // Operands and results are dense and row-major, and no result overlaps an operand. Several
  // threads may run one kernel at once.
  virtual absl::Status Run(const RunInfo& run, std::span<const std::byte* const> operands,
                           std::span<std::byte* const> results) const = 0;
};

}  // namespace tilerun
