#pragma once

#include "compiler/loops/kernel.h"
#include "targets/cpu/vectorizer/vectorize.h"

namespace tilerun::vectorizer {

// Sets the order of the root's loops, each loop's lanes and their order to the best that descents
// over the cost model find.
void SearchLanes(Kernel& kernel, const CpuMachine& machine, double repeats);

}  // namespace tilerun::vectorizer
