// Which thunks of a list must follow which. Internal to driver/.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "driver/runtime/thunk.h"

namespace tilerun::runtime {

using ThunkList = std::span<const std::unique_ptr<Thunk>>;
// For each thunk, the positions of earlier ones, in rising order.
using Predecessors = std::vector<std::vector<int>>;

// Whether it must run on the run's own thread, after all before it and before all after it. That
// holds if it, or a thunk in it, has an effect, meets other devices or uses a stream.
bool KeepsItsPlace(const Thunk& thunk);

// Those of the thunk, and of all that is nested in it.
std::vector<Access> AllAccesses(const Thunk& thunk);

// Any order that keeps to these gives the same results as the list's.
Predecessors OrderByAccesses(ThunkList thunks);

}  // namespace tilerun::runtime
