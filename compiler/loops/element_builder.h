#pragma once

#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/ir.h"
#include "compiler/loops/graph_builder.h"
#include "compiler/loops/kernel.h"
#include "compiler/loops/nest_builder.h"

namespace tilerun::loops {

// Builds the nodes that compute one element of a fusion's value, back to its operands. Each element
// is built once, and one that is a result of the fusion is stored there and then.
class ElementBuilder {
 public:
  ElementBuilder(const ir::Block& fusion, GraphBuilder& graph, NestBuilder& nests)
      : fusion_(fusion), graph_(graph), nests_(nests) {}

  // By its row-major offset, by its indices, and the only one.
  NodeId Element(const ir::Value* value, const Index& offset);
  NodeId At(const ir::Value* value, const Indices& indices);
  NodeId Scalar(const ir::Value* value);

  // Moves a window's indices by the clamped starts that begin at operand `first_start`.
  Indices Shifted(const ir::Op& op, size_t first_start, Indices indices, const Dims& window);

  // A complex array is always an operand or a result of the fusion, and in memory a row of pairs.
  // From now on, its elements are the parts that this index picks.
  void set_part(Index part) { part_ = std::move(part); }
  Index InMemory(const ir::Value* value, const Index& offset) const;

  // The buffer of a result of the fusion; -1 for any other value.
  int BufferOf(const ir::Value* result) const;
  void StoreIfResult(const ir::Value* value, const Index& offset, NodeId element);

 private:
  std::vector<NodeId> ComputeResults(const ir::Op& op, const Index& offset);
  NodeId PartOfElement(const ir::Op& op, const Index& offset);
  NodeId JoinedElement(const ir::Op& op, const Index& offset);
  NodeId Gather(const ir::Op& op, const Indices& at);
  NodeId Padded(const ir::Value* value, NodeId fill, Indices at, const Dims& low,
                const Dims& interior);
  NodeId Concatenated(const ir::Op& op, const Indices& at);
  std::vector<NodeId> Inits(const ir::Op& op);
  std::vector<NodeId> Reduce(const ir::Op& op, const Indices& at);
  NodeId WindowFill(const ir::Op& op, size_t result, NodeId init);
  std::vector<NodeId> ReduceWindow(const ir::Op& op, const Indices& at);
  std::vector<NodeId> Dot(const ir::Op& op, const Indices& at);

  const ir::Block& fusion_;
  GraphBuilder& graph_;
  NestBuilder& nests_;
  Index part_;
  absl::flat_hash_map<std::pair<const ir::Value*, Index>, NodeId> elements_;
};

}  // namespace tilerun::loops
