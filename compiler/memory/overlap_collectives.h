#pragma once

#include "compiler/memory/plan.h"

namespace tilerun::memory {

// Splits collectives into a start on a stream of their own and a done, and moves the two apart, so
// that the steps between need not wait for other devices. The peak of memory grows by at most a
// sixteenth for each direction. Run it before PackArena.
void OverlapCollectives(Plan& plan);

}  // namespace tilerun::memory
