// The thunks that reach feeds. Each is a custom call with a side effect, whose first operand is the
// feed's handle, an s32, and whose backend_config is the signature of the element or row.
//
//   Target                          Further operands    Results
//   tilerun.feed.dequeue                                The leaves
//   tilerun.feed.dequeue            s32[sum of ranks]   A part of each leaf, from those starts
//   tilerun.feed.has_next                               A pred
//   tilerun.feed.enqueue            The leaves
//   tilerun.feed.lookup             Indices, s32 or s64 A row for each
//   tilerun.feed.update             The same; those rows
//   tilerun.feed.notify
//
// The devices of a call take parts of one element. Before its signature, the config of that form
// has a line with the sizes of the whole leaves, as in "8,3;8". compiler/spmd/feed_turns.h orders
// the devices.
//
// The handle is an argument, or else the result of tilerun.feed.handle, whose backend_config is a
// channel: see host_functions.h.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "driver/runtime/thunk.h"

namespace tilerun::runtime {

// `info.op` is of ir::Family::kFeed. This sets the kind.
absl::StatusOr<std::unique_ptr<Thunk>> MakeFeedThunk(ThunkInfo info);

}  // namespace tilerun::runtime
