// Sends to the host and receives from it, through feeds::Rendezvous::Shared(). Internal to driver/.
//
// Each half is a custom_call with a side effect, whose backend_config is its channel in decimal:
//   tilerun.send_start  Sends a copy of its operands, one after another.
//   tilerun.send_done   Waits until the host has taken them.
//   tilerun.recv_start  Makes room for the host's answer.
//   tilerun.recv_done   Waits for the answer, and splits it into its results.
// Two more are for a sharded program:
//   tilerun.send_shards_start  A send_start that first sends the operands' sizes, each as an s64.
//   tilerun.inspect_sharding   Does nothing in a run; see ReportShardings.
#pragma once

#include <memory>

#include "driver/runtime/thunk.h"

namespace tilerun::runtime {

// `info.op` is of ir::Family::kHostCall.
std::unique_ptr<Thunk> MakeHostTransferThunk(ThunkInfo info);

}  // namespace tilerun::runtime
