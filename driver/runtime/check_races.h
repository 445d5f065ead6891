#pragma once

#include "absl/status/status.h"
#include "driver/runtime/thunk.h"
#include "driver/runtime/thunk_order.h"

namespace tilerun::runtime {

// Refuses a program in which thunks on two streams may use the same bytes at once, and one writes
// them. A wait inside a loop or a branch does not count for what comes after that.
absl::Status CheckRaces(const Thunk& root);

// Refuses an order that leaves two such thunks of a list unordered. It compares every pair.
absl::Status CheckOrder(ThunkList thunks, const Predecessors& order);

}  // namespace tilerun::runtime
