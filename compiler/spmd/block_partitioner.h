#pragma once

#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/spmd/shard_builder.h"
#include "compiler/spmd/sharded_op.h"
#include "compiler/spmd/sharding_graph.h"

namespace tilerun::spmd {

// Writes what one device does for a block of the original program.
class BlockPartitioner {
 public:
  // Appends to `out`. All references must outlive this.
  BlockPartitioner(const ShardingGraph& graph, const config::Spmd& options, DeviceScope scope,
                   ir::Block& out)
      : graph_(graph), options_(options), out_(out), builder_(out, std::move(scope)) {}

  // Makes `out` a block that takes shards of the arguments, placed as the graph says, and returns
  // shards placed as `results` say.
  void Run(const ir::Block& block, std::span<const Placement> results);

 private:
  using Ops = std::span<const std::unique_ptr<ir::Op>>;

  void AddOps(Ops ops);
  void AddPlainOp(const ir::Op& op);
  void AddControlFlow(const ir::Op& op);
  void AddManualComputation(const ir::Op& op);
  void AddCallOnShards(const ir::Op& op);
  size_t AddCallsOfOneDevice(Ops ops);

  // The shard of a value of the original program. It is moved once for each placement.
  ir::Value* Get(const ir::Value* value, const Placement& placement);
  ir::Value* Find(const ir::Value* value, const Placement& placement) const;

  // Moves the value from where it was computed to where the graph wants it. If `local` has a
  // wider type than the value, it is narrowed there.
  void Set(const ir::Value* value, ir::Value* local, const Placement& placement,
           ir::Opcode combiner = ir::Opcode::kAdd);

  std::vector<Placement> PlacementsOf(const ir::Values& values) const;

  const ShardingGraph& graph_;
  const config::Spmd& options_;
  ir::Block& out_;
  ShardBuilder builder_;
  // The first of each list is placed as the graph says.
  absl::flat_hash_map<const ir::Value*, std::vector<std::pair<Placement, ir::Value*>>> shards_;
};

}  // namespace tilerun::spmd
