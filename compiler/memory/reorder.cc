#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "compiler/ir/control_flow.h"
#include "compiler/memory/look_ahead.h"
#include "compiler/memory/memory_graph.h"
#include "compiler/memory/order.h"
#include "compiler/memory/reorder_for_stores.h"

namespace tilerun::memory {
namespace {

// Each node comes as late as it can: just before the first of the roots that needs it.
std::vector<int> PostOrder(const MemoryGraph& graph) {
  const std::vector<MemoryGraph::Node>& nodes = graph.nodes();
  std::vector<int> order;
  std::vector<size_t> visited_edges(nodes.size());
  std::vector<bool> seen(nodes.size());
  for (int root = 0; root < std::ssize(nodes); ++root) {
    if (!nodes[root].after.empty() && !nodes[root].has_side_effect) continue;
    seen[root] = true;
    for (std::vector<int> path = {root}; !path.empty();) {
      const int id = path.back();
      if (visited_edges[id] == nodes[id].before.size()) {
        order.push_back(id);
        path.pop_back();
      } else if (const int earlier = nodes[id].before[visited_edges[id]++]; !seen[earlier]) {
        seen[earlier] = true;
        path.push_back(earlier);
      }
    }
  }
  return order;
}

// Each view goes just before its first user. Dead ops are dropped.
void Arrange(ir::Block& block, const MemoryGraph& graph, const std::vector<int>& order) {
  absl::flat_hash_map<const ir::Op*, std::unique_ptr<ir::Op>> unplaced;
  for (std::unique_ptr<ir::Op>& op : std::exchange(block.ops, {})) {
    const ir::Op* const key = op.get();
    unplaced[key] = std::move(op);
  }
  const auto place_views = [&](const ir::Values& values) {
    for (const ir::Value* value : values) {
      const size_t first = block.ops.size();
      while (auto view = unplaced.extract(value->producer)) {
        const ir::Op& placed = *block.ops.emplace_back(std::move(view.mapped()));
        if (!placed.operands.empty()) value = placed.operands[0];
      }
      std::ranges::reverse(std::span(block.ops).subspan(first));
    }
  };
  for (const int id : order) {
    const ir::Op* op = graph.nodes()[id].op;
    place_views(op->operands);
    block.ops.push_back(std::move(unplaced.extract(op).mapped()));
  }
  place_views(block.results);
}

std::vector<int> OrderOf(const MemoryGraph& graph, const config::Schedule& schedule) {
  return schedule.scheduler() == config::Schedule::POST_ORDER
             ? PostOrder(graph)
             : LookAheadOrder(graph, schedule.lookahead());
}

}  // namespace

bool IsAskedFor(const config::Options& options) {
  return options.schedule().scheduler() != config::Schedule::PROGRAM_ORDER ||
         options.schedule().recompute();
}

void Reorder(ir::Block& main, const config::Options& options) {
  const config::Schedule& schedule = options.schedule();
  if (schedule.scheduler() == config::Schedule::PROGRAM_ORDER) return;
  ir::ForEachArrayBlock(main, [&](ir::Block& block) {
    const MemoryGraph graph(block);
    const std::vector<int> order = OrderOf(graph, schedule);
    if (graph.Peak(order) < graph.Peak(graph.BlockOrder())) Arrange(block, graph, order);
  });
}

void ReorderForStores(ir::Block& main, const config::Schedule& schedule) {
  ir::ForEachArrayBlock(main, [&](ir::Block& block) {
    const MemoryGraph graph(block, MemoryGraph::Results::kStored);
    Arrange(block, graph, OrderOf(graph, schedule));
  });
}

}  // namespace tilerun::memory
