#include "compiler/loops/graph_builder.h"

#include <algorithm>
#include <limits>

#include "base/arithmetic.h"

namespace tilerun::loops {

using ir::Opcode;

NodeId GraphBuilder::Add(Node node) {
  const auto [entry, added] = ids_.try_emplace(node, static_cast<NodeId>(kernel_.nodes.size()));
  if (added) kernel_.nodes.push_back(std::move(node));
  return entry->second;
}

Index GraphBuilder::Atom(Node node, Range range) {
  if (range.low == range.high) return Index::Constant(range.low);
  const NodeId id = Add(std::move(node));
  ranges_[id] = range;
  return Index::Of(id);
}

VariableId GraphBuilder::AddVariable(Variable variable) {
  const auto id = static_cast<VariableId>(kernel_.variables.size());
  TILERUN_CHECK(id < kMaxVariables && variable.extent > 1);
  variable.node =
      Atom({.kind = NodeKind::kVariable, .immediate = id}, {0, variable.extent - 1}).terms[0].atom;
  kernel_.variables.push_back(std::move(variable));
  return id;
}

Range GraphBuilder::RangeOf(const Index& index) const {
  Range range = {index.constant, index.constant};
  for (const auto [atom, scale] : index.terms) range.AddScaled(ranges_.at(atom), scale);
  return range;
}

GraphBuilder::Division GraphBuilder::Divide(const Index& index, int64_t divisor) const {
  Division division = {.rest = Index::Constant(index.constant)};
  for (const auto [atom, scale] : index.terms) {
    if (scale % divisor == 0) {
      division.whole.Add(atom, scale / divisor);
    } else {
      division.rest.Add(atom, scale);
    }
  }
  division.whole.constant = FloorDiv(RangeOf(division.rest).low, divisor);
  division.rest.constant -= division.whole.constant * divisor;
  return division;
}

// The largest scale that divides `divisor`, and by which `index` divides without a new atom;
// else 1.
int64_t GraphBuilder::CommonFactor(const Index& index, int64_t divisor) const {
  int64_t best = 1;
  for (const Index::Term& term : index.terms) {
    const int64_t factor = std::abs(term.scale);
    if (factor > best && divisor % factor == 0 &&
        RangeOf(Divide(index, factor).rest).high < factor) {
      best = factor;
    }
  }
  return best;
}

Index GraphBuilder::Quotient(const Index& index, int64_t divisor) {
  const auto [whole, rest] = Divide(index, divisor);
  const int64_t high = RangeOf(rest).high / divisor;
  if (high == 0) return whole;
  if (const int64_t factor = CommonFactor(rest, divisor); factor > 1) {
    return whole + Quotient(Divide(rest, factor).whole, divisor / factor);
  }
  return whole +
         Atom({.kind = NodeKind::kQuotient, .index = rest, .immediate = divisor}, {0, high});
}

Index GraphBuilder::Remainder(const Index& index, int64_t divisor) {
  Index rest = Divide(index, divisor).rest;
  if (RangeOf(rest).high < divisor) return rest;
  if (const int64_t factor = CommonFactor(rest, divisor); factor > 1) {
    const Division parts = Divide(rest, factor);
    return Remainder(parts.whole, divisor / factor) * factor + parts.rest;
  }
  return Atom({.kind = NodeKind::kRemainder, .index = rest, .immediate = divisor},
              {0, divisor - 1});
}

Index GraphBuilder::Clamp(const Index& index, int64_t limit) {
  const Range range = RangeOf(index);
  if (range.Within(limit)) return index;
  return Atom(
      {.kind = NodeKind::kClamp, .index = index, .immediate = limit},
      {std::clamp<int64_t>(range.low, 0, limit), std::clamp<int64_t>(range.high, 0, limit)});
}

Index GraphBuilder::Start(NodeId value, int64_t limit) {
  const Node& node = kernel_.nodes[value];
  if (node.kind == NodeKind::kConstant) {
    const auto bits = static_cast<uint64_t>(node.immediate);
    const bool negative = IsSigned(node.type) && (bits >> (BitWidth(node.type) - 1)) != 0;
    return Index::Constant(negative ? 0 : static_cast<int64_t>(std::min<uint64_t>(bits, limit)));
  }
  if (node.kind == NodeKind::kIndexValue) return Clamp(Index(node.index), limit);
  return Atom({.kind = NodeKind::kStart, .operands = {value}, .immediate = limit}, {0, limit});
}

Indices GraphBuilder::Unflatten(const Index& offset, const Dims& dims) {
  Indices indices(dims.size());
  Index outer = offset;
  for (size_t d = dims.size(); d-- > 0;) {
    indices[d] = Remainder(outer, dims[d]);
    outer = Quotient(outer, dims[d]);
  }
  return indices;
}

Index GraphBuilder::Flatten(const Indices& indices, const Dims& dims) {
  Index offset;
  for (size_t d = 0; d < dims.size(); ++d) offset = offset * dims[d] + indices[d];
  return offset;
}

NodeId GraphBuilder::Constant(ElementType type, uint64_t bits) {
  return Add({.kind = NodeKind::kConstant, .type = type, .immediate = static_cast<int64_t>(bits)});
}

NodeId GraphBuilder::IndexValue(const Index& index, ElementType type) {
  const bool narrow = RangeOf(index).Within(std::numeric_limits<int32_t>::max());
  const ElementType exact = narrow ? ElementType::kS32 : ElementType::kS64;
  return Convert(Add({.kind = NodeKind::kIndexValue, .type = exact, .index = index}), type);
}

NodeId GraphBuilder::InRange(const Index& index, int64_t limit) {
  const Range range = RangeOf(index);
  if (range.Within(limit)) return True();
  if (range.Outside(limit)) return Constant(ElementType::kPred, 0);
  return Add(
      {.kind = NodeKind::kInRange, .type = ElementType::kPred, .index = index, .immediate = limit});
}

Parts GraphBuilder::Load(int buffer, const Index& offset) {
  const Shape& shape = kernel_.buffers[buffer];
  const int64_t count = kernel_.part_counts[buffer];
  TILERUN_CHECK(RangeOf(offset).Within(shape.element_count() / count - 1));
  Parts parts;
  for (int64_t part = 0; part < count; ++part) {
    parts.push_back(Add({.kind = NodeKind::kLoad,
                         .type = shape.type,
                         .index = offset * count + part,
                         .immediate = buffer}));
  }
  return parts;
}

NodeId GraphBuilder::Compute(const ScalarOp& op, absl::InlinedVector<NodeId, 3> operands) {
  return Add(
      {.kind = NodeKind::kCompute, .type = op.type, .operands = std::move(operands), .op = op});
}

NodeId GraphBuilder::Binary(Opcode opcode, NodeId x, NodeId y) {
  return Compute({opcode, TypeOf(x), TypeOf(x)}, {x, y});
}

NodeId GraphBuilder::Compare(ir::Direction direction, NodeId x, NodeId y) {
  return Compute({Opcode::kCompare, ElementType::kPred, TypeOf(x), direction}, {x, y});
}

NodeId GraphBuilder::Convert(NodeId x, ElementType type) {
  return TypeOf(x) == type ? x : Compute({Opcode::kConvert, type, TypeOf(x)}, {x});
}

NodeId GraphBuilder::Bitcast(NodeId x, ElementType type) {
  return TypeOf(x) == type ? x : Compute({Opcode::kBitcastConvert, type, TypeOf(x)}, {x});
}

NodeId GraphBuilder::And(NodeId x, NodeId y) {
  if (x == True()) return y;
  return y == True() ? x : Binary(Opcode::kAnd, x, y);
}

NodeId GraphBuilder::Select(NodeId condition, NodeId on_true, NodeId on_false) {
  if (const Node& node = kernel_.nodes[condition]; node.kind == NodeKind::kConstant) {
    return node.immediate != 0 ? on_true : on_false;
  }
  return Compute({Opcode::kSelect, TypeOf(on_true), TypeOf(on_true)},
                 {condition, on_true, on_false});
}

Parts GraphBuilder::Select(NodeId condition, Parts on_true, const Parts& on_false) {
  for (size_t i = 0; i < on_true.size(); ++i)
    on_true[i] = Select(condition, on_true[i], on_false[i]);
  return on_true;
}

}  // namespace tilerun::loops
