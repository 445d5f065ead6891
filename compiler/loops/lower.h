#pragma once

#include "compiler/ir/ir.h"
#include "compiler/loops/kernel.h"

namespace tilerun::loops {

// Whether `op` may be part of a fusion.
bool CanLower(const ir::Op& op);

// Whether `op` decides its own loops, and so can only be the last op of a fusion.
bool MustBeRoot(const ir::Op& op);

// Turns a fusion's region, which must outlive the kernel, into loops over the results of its last
// op. Any other result is stored where it is computed, so it must be computed once for each
// element. A last op that updates arrays finds them already in its results.
Kernel Lower(const ir::Block& fusion);

}  // namespace tilerun::loops
