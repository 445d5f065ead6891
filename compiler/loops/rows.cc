#include "compiler/loops/rows.h"

#include <numeric>

#include "compiler/loops/reshape_loops.h"

namespace tilerun::loops {
namespace {

Range RangeOf(const Kernel& kernel, const Index& index) {
  Range range = {index.constant, index.constant};
  for (const auto [atom, scale] : index.terms) {
    const Node& node = kernel.nodes[atom];
    int64_t high = node.immediate;
    if (node.kind == NodeKind::kVariable) high = kernel.variables[node.immediate].extent - 1;
    if (node.kind == NodeKind::kQuotient) high = RangeOf(kernel, node.index).high / node.immediate;
    if (node.kind == NodeKind::kRemainder) high = node.immediate - 1;
    range.AddScaled({0, high}, scale);
  }
  return range;
}

int64_t RowCount(const Kernel& kernel, Index offset, int64_t elements) {
  int64_t rows = 1;
  for (const VariableId id : kernel.root().variables) {
    const Variable& variable = kernel.variables[id];
    const int64_t scale = offset.ScaleOf(variable.node);
    offset.Add(variable.node, -scale);
    if (!variable.may_use_threads || scale * variable.extent != elements ||
        !RangeOf(kernel, offset).Within(scale - 1)) {
      break;
    }
    rows *= variable.extent;
    elements = scale;
  }
  return rows;
}

}  // namespace

int64_t RowCount(const Kernel& kernel, int buffer) {
  const int64_t elements = kernel.buffers[buffer].element_count();
  int64_t rows = 0;
  for (const NodeId id : kernel.live) {
    const Node& node = kernel.nodes[id];
    if (node.kind == NodeKind::kLoad && node.immediate == buffer) {
      rows = std::gcd(rows, RowCount(kernel, node.index, elements));
    }
  }
  for (const Nest& nest : kernel.nests) {
    for (const Store& store : nest.stores) {
      if (store.buffer == buffer) rows = std::gcd(rows, RowCount(kernel, store.offset, elements));
    }
  }
  return rows == 0 ? elements : rows;
}

void StepByBlocks(Kernel& kernel, int64_t block_count) {
  std::vector<VariableId>& loops = kernel.nests[0].variables;
  for (int64_t iterations = 1; iterations % block_count != 0;) {
    const VariableId id = loops.at(kernel.stepped_loops++);
    const int64_t extent = kernel.variables[id].extent;
    iterations *= extent;
    const int64_t inside =
        iterations % block_count == 0 ? std::gcd(extent, iterations / block_count) : 1;
    if (inside > 1) SplitLoop(kernel, kernel.stepped_loops - 1, inside);
    kernel.variables[loops[kernel.stepped_loops - 1]].may_use_lanes = false;
  }
}

}  // namespace tilerun::loops
