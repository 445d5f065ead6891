#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "compiler/ir/ir.h"
#include "compiler/loops/graph_builder.h"
#include "compiler/loops/kernel.h"

namespace tilerun::loops {

// A dimension that an op loops over: the op, and a number that is unique within it.
using LoopKey = std::pair<const ir::Op*, int64_t>;
// Dimensions that run as several loops, with the extents of those, outermost first.
using Splits = absl::flat_hash_map<LoopKey, Dims>;

// For a loop whose iterations must run one after another.
inline Variable InOrder() { return {.may_use_lanes = false, .may_use_threads = false}; }

// Adds loops and stores to a kernel: to its root nest, or within Fold to that of the reduction.
class NestBuilder {
 public:
  // `splits` lasts from one lowering of a fusion to the next.
  NestBuilder(Kernel& kernel, GraphBuilder& graph, Splits& splits);

  // Adds the loops for one dimension, and returns the dimension's index.
  Index Loop(LoopKey key, int64_t extent, Variable variable = {});
  Indices Loops(const ir::Op& op, const Dims& extents, const Variable& variable = {});
  void AddStore(Store store) { kernel_.nests[nest_].stores.push_back(std::move(store)); }

  // Folds what `elements` returns, over the loops that it adds.
  std::vector<NodeId> Fold(const ir::Block* combiner, const std::vector<NodeId>& inits,
                           absl::FunctionRef<std::vector<NodeId>()> elements);
  // The running fold of `elements` along the innermost loop of the root.
  std::vector<NodeId> Scan(const ir::Block* combiner, const Parts& inits, const Parts& elements);

  // A reshape leaves divisions in indices. Splits one loop so that a division goes away, and says
  // whether it found one; the fusion must then be lowered again.
  bool SplitALoop();
  // Keeps SplitALoop off one dimension.
  void KeepWhole(LoopKey key) { whole_ = key; }

 private:
  std::vector<NodeId> ResultsOf(NodeId fold);

  Kernel& kernel_;
  GraphBuilder& graph_;
  Splits& splits_;
  int nest_ = 0;
  LoopKey whole_;
  std::vector<std::pair<LoopKey, int>> origins_;  // Of each variable: its place in `splits_`.
};

}  // namespace tilerun::loops
