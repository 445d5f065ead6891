// A product that passes the shards of an operand around a ring, and never holds all of them.
#pragma once

#include <optional>

#include "compiler/spmd/reshard.h"
#include "compiler/spmd/sharded_op.h"

namespace tilerun::spmd {

struct Ring {
  size_t operand = 0;
  Placement placement;  // Of that operand, but for the gather that the ring replaces.
  ReshardStep gather;
};

// Set if a dot's strategy would gather an operand, and the options favour a ring.
std::optional<Ring> FindRing(const ir::Op& dot, const std::vector<Placement>& operands,
                             const Strategy& strategy, const DeviceScope& scope,
                             const config::Spmd& options);

// Like ComputeOnShards, where the ring's operand has the ring's placement.
ir::Values MultiplyAroundRing(ShardedOp& op, const Ring& ring);

}  // namespace tilerun::spmd
