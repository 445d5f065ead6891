#pragma once

#include <span>

#include "compiler/ir/ir.h"
#include "compiler/memory/plan.h"

namespace tilerun::memory {

// Turns optimised IR into steps, and places their buffers. The plan points into the ops of `main`.
Plan MakePlan(const ir::Block& main, std::span<const ir::Donation> donations, StepChooser& chooser);

}  // namespace tilerun::memory
