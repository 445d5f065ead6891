#pragma once

#include <string>

#include "compiler/kernel/routine.h"

namespace tilerun::kernel {

// The routine's buffers and loop nests, with each node in the loop where it runs.
std::string Print(const Routine& routine);

}  // namespace tilerun::kernel
