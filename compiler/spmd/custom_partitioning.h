// Calls whose work on shards is up to the user, as with JAX's custom_partitioning.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/ir/ir.h"
#include "compiler/spmd/sharding.h"

namespace tilerun::spmd {

struct WorkOnShards {
  std::vector<Sharding> shardings;  // Of the call's operands, and then of its results.
  ir::Block body;                   // What each device does with its own shards.
};

// It is given the shardings that propagation suggests, in the same order.
using Partitioner =
    absl::FunctionRef<absl::StatusOr<WorkOnShards>(const ir::Op& call, std::vector<Sharding>)>;

// Replaces each call to ir::Builtin::kCustomPartitioning by a manual computation. Call it before
// the module's cache key is taken, as the key must cover what `partitioner` answers.
absl::Status PartitionCustomCalls(ir::Module& module, Partitioner partitioner);

bool IsCustomPartitioning(const ir::Op& op);

}  // namespace tilerun::spmd
