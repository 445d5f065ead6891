#include "compiler/spmd/custom_partitioning.h"

#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "compiler/ir/builtins.h"
#include "compiler/ir/dims.h"
#include "compiler/spmd/propagate.h"

namespace tilerun::spmd {
namespace {

using ir::Attr;

// Users can name only even shards, along whole axes.
std::vector<Sharding> Suggest(ShardingGraph& graph, const ir::Op& call, int64_t device_count) {
  std::vector<Sharding> shardings;
  for (const ir::Value* array : ir::Join(call.operands, ir::ResultsOf(call))) {
    TrimForCaller(graph, graph.node_of.at(array));
    shardings.push_back(Placement{graph.PlacementOf(array).dims}.ToSharding(device_count));
  }
  return shardings;
}

absl::Status MakeManual(ir::Op& call, WorkOnShards work, int64_t device_count) {
  const ir::Values wholes = ir::Join(call.operands, ir::ResultsOf(call));
  const ir::Values parts = ir::Join(ir::ArgumentsOf(work.body), work.body.results);
  if (work.shardings.size() != wholes.size() || parts.size() != wholes.size() ||
      work.body.results.size() != call.results.size()) {
    return absl::InvalidArgumentError("it needs a sharding and a shard for each array");
  }
  std::vector<std::string> texts;
  for (size_t i = 0; i < wholes.size(); ++i) {
    const Shape& whole = wholes[i]->shape;
    TILERUN_ASSIGN_OR_RETURN(const Annotation annotation,
                             Annotation::Of(work.shardings[i], whole, device_count));
    if (parts[i]->shape != annotation.placement.ShardShape(whole)) {
      return absl::InvalidArgumentError(
          absl::StrFormat("%s is not a shard of %s", parts[i]->shape.ToString(), whole.ToString()));
    }
    texts.push_back(annotation.ToString(device_count));
  }
  const auto results = texts.begin() + std::ssize(call.operands);
  call.opcode = ir::Opcode::kManualComputation;
  call.attributes = {
      {Attr::kInShardings, absl::StrJoin(texts.begin(), results, kAnnotationSeparator)},
      {Attr::kOutShardings, absl::StrJoin(results, texts.end(), kAnnotationSeparator)},
      {Attr::kManualAxes, SplitsToText({Split::ByDevice(device_count)}, device_count)}};
  call.regions.push_back(std::move(work.body));
  return absl::OkStatus();
}

}  // namespace

bool IsCustomPartitioning(const ir::Op& op) {
  return ir::BuiltinOf(op) == ir::Builtin::kCustomPartitioning;
}

absl::Status PartitionCustomCalls(ir::Module& module, Partitioner partitioner) {
  if (module.partition_count == 1) return absl::OkStatus();
  std::vector<ir::Op*> calls;
  ir::Walk(module.main, [&](ir::Op& op) {
    if (IsCustomPartitioning(op)) calls.push_back(&op);
  });
  if (calls.empty()) return absl::OkStatus();
  TILERUN_ASSIGN_OR_RETURN(ShardingGraph graph, ShardingGraph::Build(module));
  Propagate(graph);
  for (ir::Op* call : calls) {
    const auto replace = [&]() -> absl::Status {
      if (!call->results.empty() && !graph.node_of.contains(call->result())) {
        return absl::UnimplementedError("custom_partitioning in a combiner is not supported");
      }
      TILERUN_ASSIGN_OR_RETURN(WorkOnShards work,
                               partitioner(*call, Suggest(graph, *call, module.partition_count)));
      return MakeManual(*call, std::move(work), module.partition_count);
    };
    if (const absl::Status status = replace(); !status.ok()) {
      return ir::OpError(status.code(), *call, std::string(status.message()));
    }
  }
  return absl::OkStatus();
}

}  // namespace tilerun::spmd
