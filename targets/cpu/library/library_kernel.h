// Precompiled kernels for the ops that are too much work to generate: GEMM, convolution, sort and
// the like. targets/cpu/engines.h says which ops come here.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "compiler/ir/ir.h"
#include "driver/runtime/library_kernel.h"

namespace tilerun::library {

// `op` must outlive the kernel. UNIMPLEMENTED names the op and the user's line.
absl::StatusOr<std::unique_ptr<LibraryKernel>> MakeLibraryKernel(const ir::Op& op);

}  // namespace tilerun::library
