#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "compiler/ir/ir.h"
#include "driver/runtime/library_kernel.h"

namespace tilerun::ffi {

// Runs a custom_call through the handlers registered for its target; NOT_FOUND if no platform has
// any. A program may run on any platform, so the first run on each picks and instantiates them.
// `op` must outlive the kernel.
absl::StatusOr<std::unique_ptr<LibraryKernel>> MakeFfiKernel(const ir::Op& op);

}  // namespace tilerun::ffi
