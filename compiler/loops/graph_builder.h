#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/loops/kernel.h"

namespace tilerun::loops {

// Adds nodes to a kernel, each once, and simplifies index arithmetic from the ranges of variables.
class GraphBuilder {
 public:
  explicit GraphBuilder(Kernel& kernel) : kernel_(kernel) {}

  NodeId Add(Node node);
  VariableId AddVariable(Variable variable);

  Range RangeOf(const Index& index) const;

  // These two round towards minus infinity.
  Index Quotient(const Index& index, int64_t divisor);
  Index Remainder(const Index& index, int64_t divisor);
  Index Clamp(const Index& index, int64_t limit);
  // An integer value as an index, held within [0, limit].
  Index Start(NodeId value, int64_t limit);

  // Between a row-major offset and one index for each dimension.
  Indices Unflatten(const Index& offset, const Dims& dims);
  static Index Flatten(const Indices& indices, const Dims& dims);

  NodeId Constant(ElementType type, uint64_t bits);
  NodeId IndexValue(const Index& index, ElementType type);
  NodeId InRange(const Index& index, int64_t limit);
  // `offset` counts whole elements, complex ones too.
  Parts Load(int buffer, const Index& offset);
  NodeId Compute(const ScalarOp& op, absl::InlinedVector<NodeId, 3> operands);
  NodeId Binary(ir::Opcode opcode, NodeId x, NodeId y);
  NodeId Compare(ir::Direction direction, NodeId x, NodeId y);
  NodeId Convert(NodeId x, ElementType type);
  NodeId True() { return Constant(ElementType::kPred, 1); }
  NodeId Bitcast(NodeId x, ElementType type);  // Of the same width.
  NodeId And(NodeId x, NodeId y);
  NodeId Select(NodeId condition, NodeId on_true, NodeId on_false);
  Parts Select(NodeId condition, Parts on_true, const Parts& on_false);

 private:
  // index = whole * divisor + rest, where the least value of `rest` is in [0, divisor).
  struct Division {
    Index whole;
    Index rest;
  };
  Division Divide(const Index& index, int64_t divisor) const;
  int64_t CommonFactor(const Index& index, int64_t divisor) const;
  Index Atom(Node node, Range range);
  ElementType TypeOf(NodeId id) const { return kernel_.nodes[id].type; }

  Kernel& kernel_;
  absl::flat_hash_map<Node, NodeId> ids_;
  absl::flat_hash_map<NodeId, Range> ranges_;  // Of atoms.
};

}  // namespace tilerun::loops
