#pragma once

#include <span>

#include "compiler/ir/ir.h"
#include "compiler/memory/plan.h"

namespace tilerun::memory {

// Gives every value a buffer, with as few copies as liveness allows: updates happen in place, and
// results are computed where a loop, a case or the caller wants them. The temporaries have no
// offsets yet.
Plan AssignBuffers(const ir::Block& main, std::span<const ir::Donation> donations,
                   StepChooser& chooser);

}  // namespace tilerun::memory
