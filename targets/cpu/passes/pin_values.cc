#include <vector>

#include "absl/container/flat_hash_set.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/threshold.h"
#include "compiler/memory/memory_graph.h"
#include "targets/cpu/engines.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using memory::MemoryGraph;

// Less than this is not worth a kernel of its own.
constexpr ir::Threshold<int64_t> kLeastSavedBytes(4 << 10);

// The ops that free more memory than they take, if an op that never fuses runs before their user.
absl::flat_hash_set<const ir::Op*> OpsToPin(const MemoryGraph& graph) {
  const std::vector<MemoryGraph::Node>& nodes = graph.nodes();
  std::vector<int> next_unfused(nodes.size() + 1, static_cast<int>(nodes.size()));
  for (int id = static_cast<int>(nodes.size()) - 1; id >= 0; --id) {
    const bool takes_memory = !nodes[id].writes.empty() && !IsGenerated(*nodes[id].op);
    next_unfused[id] = takes_memory ? id : next_unfused[id + 1];
  }

  absl::flat_hash_set<const ir::Op*> pinned;
  // By array: the memory that stays alive until its last reader, if all that can be fused is.
  std::vector<int64_t> held(graph.arrays().size());
  for (int id = 0; id < std::ssize(nodes); ++id) {
    const MemoryGraph::Node& node = nodes[id];
    int64_t freed = 0;
    int64_t taken = 0;
    for (const int read : node.reads) {
      const MemoryGraph::Array& array = graph.arrays()[read];
      if (array.readers.back() == id && !array.is_result) freed += held[read];
    }
    for (const int array : node.writes) taken += graph.arrays()[array].bytes;
    const bool fuses = next_unfused[id] != id && !node.writes.empty();
    const int64_t first_use = node.after.empty() ? std::ssize(nodes) : node.after[0];
    const bool pin = fuses && freed >= taken + kLeastSavedBytes && next_unfused[id] < first_use;
    if (pin) pinned.insert(node.op);
    for (const int array : node.writes) {
      held[array] = fuses && !pin ? freed : graph.arrays()[array].bytes;
    }
  }
  return pinned;
}

}  // namespace

void PinValues(ir::Block& main) {
  ir::ForEachArrayBlock(main, [](ir::Block& block) {
    const absl::flat_hash_set<const ir::Op*> pinned = OpsToPin(MemoryGraph(block));
    ir::RewriteBlock(block, [&](ir::Op& op, ir::Builder& b) -> ir::Replacement {
      if (!pinned.contains(&op)) return {};
      const ir::Values results = ir::ResultsOf(*b.Clone(op, op.operands));
      return ir::ResultsOf(
          *b.Create(ir::Opcode::kOptimizationBarrier, results, ir::ShapesOf(results)));
    });
  });
}

}  // namespace tilerun::cpu
