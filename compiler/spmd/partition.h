// Turns a program on whole arrays into the one that each of its partitions runs.
// docs/sharding.md has the whole picture.
#pragma once

#include "absl/status/status.h"
#include "compiler/ir/ir.h"

namespace tilerun::config {
class Options;
}  // namespace tilerun::config

namespace tilerun::spmd {

// Takes verified IR with annotations (annotation.h), and leaves verified IR on shards, with
// collectives. The module's parameter_shardings and result_shardings are then HLO shardings. It
// does nothing to a module with one partition. Any thread may call.
// With `quiets_padding`, the padding of uneven shards raises no floating-point exception.
absl::Status Partition(ir::Module& module, const config::Options& options,
                       bool quiets_padding = false);

}  // namespace tilerun::spmd
