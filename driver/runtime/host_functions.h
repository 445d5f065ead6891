#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/ir.h"

namespace tilerun {

// A framework names the channel of a send or receive by the id of its host function, which means
// nothing in another process. This renumbers the channels from 0, so that the compiled program
// holds no such id, and returns the ids for LaunchOptions::host_functions. A feed that the program
// closes over gets a channel for its handle in the same way.
absl::StatusOr<std::vector<int64_t>> DetachHostFunctions(ir::Module& module);

// Has the host function of each ir::Builtin::kCustomPartitioning say what the call does on shards.
// It gets a serialized tuple of xla.OpShardings, and answers with the size of another as an int64,
// that tuple, and a StableHLO portable artifact. Call it before DetachHostFunctions.
absl::Status AskHostToPartition(ir::Module& module);

// Calls the host function of each tilerun.inspect_sharding in a compiled program, and waits for it.
// It gets the sharding that the partitioner gave the op's operand, as a serialized xla.OpSharding.
absl::Status ReportShardings(const ir::Block& main, std::span<const int64_t> functions);

}  // namespace tilerun
