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
  Parts Element(const ir::Value* value, const Index& offset);
  Parts At(const ir::Value* value, const Indices& indices);
  Parts Scalar(const ir::Value* value);

  // Moves a window's indices by the clamped starts that begin at operand `first_start`.
  Indices Shifted(const ir::Op& op, size_t first_start, Indices indices, const Dims& window);

  // The buffer of a result of the fusion; -1 for any other value.
  int BufferOf(const ir::Value* result) const;
  void StoreIfResult(const ir::Value* value, const Index& offset, const Parts& element);

 private:
  Parts Compute(const ir::Op& op, const Index& offset);
  // The parts of all the results, one after another.
  std::vector<NodeId> Fold(const ir::Op& op, const Indices& at);
  NodeId PartOfElement(const ir::Op& op, const Index& offset);
  NodeId JoinedElement(const ir::Op& op, const Index& offset);
  Parts Gather(const ir::Op& op, const Indices& at);
  Parts Padded(const ir::Value* value, const Parts& fill, Indices at, const Dims& low,
               const Dims& interior);
  Parts Concatenated(const ir::Op& op, const Indices& at);
  std::vector<NodeId> Inits(const ir::Op& op);
  std::vector<NodeId> Reduce(const ir::Op& op, const Indices& at);
  Parts WindowFill(const ir::Op& op, size_t result);
  std::vector<NodeId> ReduceWindow(const ir::Op& op, const Indices& at);
  std::vector<NodeId> Dot(const ir::Op& op, const Indices& at);

  const ir::Block& fusion_;
  GraphBuilder& graph_;
  NestBuilder& nests_;
  absl::flat_hash_map<std::pair<const ir::Value*, Index>, Parts> elements_;
};

}  // namespace tilerun::loops
