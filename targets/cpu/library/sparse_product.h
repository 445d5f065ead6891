#pragma once

#include <memory>

#include "targets/cpu/library/library_kernel.h"

namespace tilerun::library {

// If the op calls jaxlib's handler for a CSR matrix times a vector or a matrix, a kernel that does
// the same on threads. Null for any other op, and for integers.
std::unique_ptr<LibraryKernel> MakeSparseProduct(const ir::Op& op);

}  // namespace tilerun::library
