#include "compiler/spmd/partition.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/verifier.h"
#include "compiler/passes/passes.h"
#include "compiler/spmd/block_partitioner.h"
#include "compiler/spmd/feed_turns.h"
#include "compiler/spmd/prepare.h"
#include "compiler/spmd/propagate.h"
#include "config/options.pb.h"

namespace tilerun::spmd {
namespace {

using ir::Opcode;

// A combiner or a comparator runs within one device, so annotations in it say nothing.
void DropAnnotationsFromCombiners(ir::Block& main) {
  ir::Walk(main, [](ir::Op& owner) {
    if (ir::IsLoopOrCase(owner.opcode) || owner.opcode == Opcode::kManualComputation) return;
    for (ir::Block& region : owner.regions) {
      ir::RewriteAll(region, [](ir::Op& op, ir::Builder&) -> ir::Replacement {
        if (op.opcode == Opcode::kShardingGroup) return ir::Values();
        return op.opcode == Opcode::kShardingConstraint ? ir::Replacement(op.operands)
                                                        : std::nullopt;
      });
    }
  });
}

// Shardings pass through a reshape earlier than through a broadcast, and XLA too makes this change.
ir::Replacement ReshapeIfNothingRepeats(ir::Op& op, ir::Builder& builder) {
  if (op.opcode != Opcode::kBroadcastInDim || op.operand_shape(0).rank() == 0 ||
      op.shape().element_count() != op.operand_shape(0).element_count() ||
      op.shape().element_count() == 0 ||
      !std::ranges::is_sorted(op.Ints(ir::Attr::kBroadcastDimensions))) {
    return {};
  }
  return ir::ReplaceWith(builder.Reshape(op.operands[0], op.shape().dims));
}

// Positions past the end of an array, in padding and halos, must fit too.
ElementType IndexTypeFor(const ShardingGraph& graph) {
  constexpr int64_t kMaxNarrowSize = 1 << 28;
  const bool is_large = std::ranges::any_of(graph.nodes, [](const ShardingGraph::Node& node) {
    return !node.shape.dims.empty() && std::ranges::max(node.shape.dims) > kMaxNarrowSize;
  });
  return is_large ? ElementType::kS64 : ElementType::kS32;
}

// Fixes the placements of these nodes, and writes them as HLO shardings.
std::vector<Placement> Publish(ShardingGraph& graph, const std::vector<int>& nodes,
                               int64_t device_count, std::vector<std::string>& texts) {
  std::vector<Placement> placements;
  texts.clear();
  for (const int node : nodes) {
    TrimForCaller(graph, node);
    placements.push_back(graph.PlacementOf(node));
    texts.push_back(placements.back().ToSharding(device_count).ToString());
  }
  return placements;
}

// JAX cannot know which donations are of use until the shardings are chosen. As on XLA, the caller
// keeps an array whose shards fit no result.
void MatchDonationsToShards(ir::Module& module) {
  absl::flat_hash_set<int64_t> result_sizes;
  for (const ir::Value* result : module.main.results)
    result_sizes.insert(result->shape.byte_size());
  for (size_t i = 0; i < module.donations.size(); ++i) {
    ir::Donation& donation = module.donations[i];
    const int64_t size = module.main.argument(i)->shape.byte_size();
    if (donation.result && module.main.results[*donation.result]->shape.byte_size() != size)
      donation.result.reset();
    donation.donated &= result_sizes.contains(size);
  }
}

}  // namespace

absl::Status Partition(ir::Module& module, const config::Options& options, bool quiets_padding) {
  if (module.partition_count == 1) return absl::OkStatus();
  DropAnnotationsFromCombiners(module.main);
  ir::RewriteAll(module.main, ReshapeIfNothingRepeats);
  TILERUN_RETURN_IF_ERROR(TakeTurnsAtFeeds(module));
  passes::FindScans(module.main);
  ResolveConstantIndices(module.main);
  MergeSlicesIntoPads(module.main);
  CopyConstantsForUsers(module.main);

  TILERUN_ASSIGN_OR_RETURN(ShardingGraph graph, ShardingGraph::Build(module));
  Propagate(graph);
  std::vector<int> parameters;
  for (const auto& argument : module.main.arguments)
    parameters.push_back(graph.node_of.at(argument.get()));
  Publish(graph, parameters, module.partition_count, module.parameter_shardings);
  const std::vector<Placement> results =
      Publish(graph, graph.results, module.partition_count, module.result_shardings);

  ir::Block main;
  const DeviceScope scope = {
      module.partition_count, module.replica_count, {}, IndexTypeFor(graph), quiets_padding};
  BlockPartitioner(graph, options.spmd(), scope, main).Run(module.main, results);
  ir::RemoveDeadOps(main);
  if (const absl::Status status = ir::Verify(main); !status.ok()) {
    TILERUN_UNREACHABLE(absl::StrCat("after partitioning, ", status.message()));
  }
  module.main = std::move(main);
  MatchDonationsToShards(module);
  return absl::OkStatus();
}

}  // namespace tilerun::spmd
