#pragma once

#include "compiler/memory/plan.h"

namespace tilerun::memory {

// Two steps that use the same addresses cannot run side by side. After PackArena, this moves the
// temporaries that would so make one long step wait for another which it does not need. The arena
// grows by at most a quarter, or by 8 MiB if that is more.
void SpreadArena(Plan& plan);

}  // namespace tilerun::memory
