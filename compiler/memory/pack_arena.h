#pragma once

#include "compiler/memory/plan.h"

namespace tilerun::memory {

// Places each temporary: in a result that is written only later, or else in one arena, where those
// that are never alive together overlap.
void PackArena(Plan& plan);

}  // namespace tilerun::memory
