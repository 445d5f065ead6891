#pragma once

#include "compiler/ir/ir.h"
#include "config/options.pb.h"

namespace tilerun::memory {

// Orders the ops of a program whose results leave the device, or replace its arguments, as soon as
// they are made. The scheduler is not PROGRAM_ORDER. The peak may rise: the caller must measure it.
void ReorderForStores(ir::Block& main, const config::Schedule& schedule);

}  // namespace tilerun::memory
