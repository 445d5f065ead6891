// Internal to driver/ and plugin/.
#pragma once

#include "absl/status/statusor.h"
#include "compiler/ir/ir.h"
#include "driver/sharded/shard_layout.h"

namespace tilerun {

// The program behind HaloExchange. It is written for one device, so its devices are replicas and
// the partitioner leaves it alone.
absl::StatusOr<ir::Module> HaloModule(const ShardLayout& layout);

}  // namespace tilerun
