#include "compiler/loops/nest_builder.h"

#include <cstdlib>

#include "compiler/ir/dims.h"

namespace tilerun::loops {

NestBuilder::NestBuilder(Kernel& kernel, GraphBuilder& graph, Splits& splits)
    : kernel_(kernel), graph_(graph), splits_(splits) {
  kernel_.nests.emplace_back();
}

Index NestBuilder::Loop(LoopKey key, int64_t extent, Variable variable) {
  Index index;
  if (extent == 1) return index;
  const Dims& extents = splits_.try_emplace(key, Dims{extent}).first->second;
  for (int position = 0; position < std::ssize(extents); ++position) {
    variable.extent = extents[position];
    const VariableId id = graph_.AddVariable(variable);
    origins_.emplace_back(key, position);
    kernel_.nests[nest_].variables.push_back(id);
    index = index * variable.extent + Index::Of(kernel_.variables[id].node);
  }
  return index;
}

Indices NestBuilder::Loops(const ir::Op& op, const Dims& extents, const Variable& variable) {
  // A root that reduces has two sets of loops.
  const int64_t first = nest_ == 0 ? 0 : kMaxRank;
  Indices indices;
  for (int64_t d = 0; d < std::ssize(extents); ++d) {
    indices.push_back(Loop({&op, first + d}, extents[d], variable));
  }
  return indices;
}

std::vector<NodeId> NestBuilder::Fold(const ir::Block* combiner, const std::vector<NodeId>& inits,
                                      absl::FunctionRef<std::vector<NodeId>()> elements) {
  const int outer = std::exchange(nest_, static_cast<int>(kernel_.nests.size()));
  kernel_.nests.push_back({.combiner = combiner});
  const std::vector<NodeId> operands = ir::Join(inits, elements());
  const NodeId fold = graph_.Add({.kind = NodeKind::kReduce,
                                  .type = kernel_.nodes[inits[0]].type,
                                  .operands = {operands.begin(), operands.end()},
                                  .immediate = std::exchange(nest_, outer)});
  return ResultsOf(fold);
}

std::vector<NodeId> NestBuilder::Scan(const ir::Block* combiner, const Parts& inits,
                                      const Parts& elements) {
  kernel_.nests[0].combiner = combiner;
  Node scan = {.kind = NodeKind::kScan, .type = kernel_.nodes[inits[0]].type};
  for (const Parts* parts : {&inits, &elements})
    scan.operands.insert(scan.operands.end(), parts->begin(), parts->end());
  return ResultsOf(graph_.Add(std::move(scan)));
}

std::vector<NodeId> NestBuilder::ResultsOf(NodeId fold) {
  std::vector<NodeId> results;
  for (int i = 0; i < std::ssize(kernel_.nodes[fold].operands) / 2; ++i) {
    results.push_back(graph_.Add({.kind = NodeKind::kResult,
                                  .type = kernel_.nodes[kernel_.nodes[fold].operands[i]].type,
                                  .operands = {fold},
                                  .immediate = i}));
  }
  return results;
}

bool NestBuilder::SplitALoop() {
  for (const NodeId id : kernel_.live) {
    const Node& node = kernel_.nodes[id];
    if (node.kind != NodeKind::kQuotient && node.kind != NodeKind::kRemainder) continue;
    for (const auto [atom, scale] : node.index.terms) {
      if (kernel_.nodes[atom].kind != NodeKind::kVariable || node.immediate % scale != 0) continue;
      const auto [key, position] = origins_[kernel_.nodes[atom].immediate];
      Dims& extents = splits_[key];
      const int64_t inner = node.immediate / std::abs(scale);
      const int64_t extent = extents[position];
      if (key == whole_ || inner == extent || extent % inner != 0) continue;
      extents[position] = inner;
      extents.insert(extents.begin() + position, extent / inner);
      return true;
    }
  }
  return false;
}

}  // namespace tilerun::loops
