// Rough times, by which the runtime decides what is worth another thread. Internal to driver/.
#pragma once

#include <cstdint>

#include "compiler/ir/cost.h"
#include "driver/runtime/thunk.h"

namespace tilerun::runtime {

// On one core.
double SecondsOf(const ir::Cost& cost);

struct Estimate {
  double seconds = 0;   // On one core.
  int64_t threads = 1;  // How many it is known to keep busy throughout.
};

Estimate EstimateOf(const Thunk& thunk);

}  // namespace tilerun::runtime
