#include "compiler/loops/reshape_loops.h"

#include <algorithm>

namespace tilerun::loops {

namespace {

std::vector<Index*> IndicesOf(Kernel& kernel) {
  std::vector<Index*> indices;
  for (const NodeId id : kernel.live) indices.push_back(&kernel.nodes[id].index);
  for (Nest& nest : kernel.nests) {
    for (Store& store : nest.stores) indices.push_back(&store.offset);
  }
  return indices;
}

}  // namespace

void SplitLoop(Kernel& kernel, int level, int64_t inner_extent) {
  std::vector<VariableId>& loops = kernel.nests[0].variables;
  const auto id = static_cast<VariableId>(kernel.variables.size());
  TILERUN_CHECK(id < kMaxVariables);
  Variable outer = kernel.variables[loops[level]];
  const NodeId inner_node = std::exchange(outer.node, static_cast<NodeId>(kernel.nodes.size()));
  outer.extent /= inner_extent;
  kernel.variables[loops[level]].extent = inner_extent;
  kernel.nodes.push_back({.kind = NodeKind::kVariable, .immediate = id});
  for (Index* index : IndicesOf(kernel))
    index->Add(outer.node, index->ScaleOf(inner_node) * inner_extent);
  kernel.variables.push_back(std::move(outer));
  loops.insert(loops.begin() + level, id);
  kernel.Analyze();
}

void MergeLoops(Kernel& kernel) {
  const std::vector<Index*> indices = IndicesOf(kernel);
  for (Nest& nest : kernel.nests) {
    for (int i = 0; i + 1 < std::ssize(nest.variables);) {
      const Variable& outer = kernel.variables[nest.variables[i]];
      Variable& inner = kernel.variables[nest.variables[i + 1]];
      const bool alike = outer.may_use_lanes == inner.may_use_lanes &&
                         outer.may_use_threads == inner.may_use_threads;
      if (!alike || !std::ranges::all_of(indices, [&](const Index* index) {
            return index->ScaleOf(outer.node) == index->ScaleOf(inner.node) * inner.extent;
          })) {
        ++i;
        continue;
      }
      for (Index* index : indices) index->Add(outer.node, -index->ScaleOf(outer.node));
      inner.extent *= outer.extent;
      nest.variables.erase(nest.variables.begin() + i);
    }
  }
  kernel.Analyze();
}

}  // namespace tilerun::loops
