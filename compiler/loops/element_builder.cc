#include "compiler/loops/element_builder.h"

#include <algorithm>
#include <optional>
#include <span>

#include "compiler/ir/bitcasts.h"
#include "compiler/ir/dims.h"
#include "compiler/loops/complex_combiners.h"
#include "compiler/loops/index_maps.h"

namespace tilerun::loops {

using ir::Attr;
using ir::Op;
using ir::Opcode;
using ir::Value;

namespace {

ElementType UnsignedLike(ElementType type) {
  using enum ElementType;
  for (const ElementType each : {kU2, kU4, kU8, kU16, kU32, kU64}) {
    if (BitWidth(each) == BitWidth(type)) return each;
  }
  TILERUN_UNREACHABLE("no integer has the width of a bitcast's type");
}

void Append(std::vector<NodeId>& nodes, const Parts& parts) {
  nodes.insert(nodes.end(), parts.begin(), parts.end());
}

}  // namespace

Parts ElementBuilder::Element(const Value* value, const Index& offset) {
  const Op* op = value->producer;
  if (op == nullptr) return graph_.Load(value->index, offset);
  if (const auto found = elements_.find(std::pair(value, offset)); found != elements_.end()) {
    return found->second;
  }
  const auto keep = [&](const Value* result, const Parts& element) {
    elements_[{result, offset}] = element;
    StoreIfResult(result, offset, element);
  };
  if (ir::KindOf(op->opcode) == ir::OpKind::kFold || op->opcode == Opcode::kDotGeneral) {
    const std::vector<NodeId> nodes = Fold(*op, graph_.Unflatten(offset, op->shape().dims));
    const size_t count = nodes.size() / op->results.size();
    for (const auto& result : op->results) {
      const std::span parts = std::span(nodes).subspan(result->index * count, count);
      keep(result.get(), {parts.begin(), parts.end()});
    }
  } else {
    keep(value, Compute(*op, offset));
  }
  return elements_.at(std::pair(value, offset));
}

Parts ElementBuilder::At(const Value* value, const Indices& indices) {
  return Element(value, GraphBuilder::Flatten(indices, value->shape.dims));
}

Parts ElementBuilder::Scalar(const Value* value) { return Element(value, {}); }

Indices ElementBuilder::Shifted(const Op& op, size_t first_start, Indices indices,
                                const Dims& window) {
  for (size_t d = 0; d < indices.size(); ++d) {
    indices[d] += graph_.Start(Scalar(op.operands[first_start + d])[0],
                               op.operand_shape(0).dims[d] - window[d]);
  }
  return indices;
}

int ElementBuilder::BufferOf(const Value* result) const {
  const auto found = std::ranges::find(fusion_.results, result);
  if (found == fusion_.results.end()) return -1;
  return static_cast<int>(std::ssize(fusion_.arguments) + (found - fusion_.results.begin()));
}

void ElementBuilder::StoreIfResult(const Value* value, const Index& offset, const Parts& element) {
  const int buffer = BufferOf(value);
  if (buffer >= 0) nests_.AddStore({buffer, offset * std::ssize(element), element});
}

Parts ElementBuilder::Compute(const Op& op, const Index& offset) {
  const auto operand = [&](size_t i) { return Element(op.operands[i], offset); };
  if (const std::optional<ScalarOp> scalar = ScalarOp::From(op)) {
    absl::InlinedVector<NodeId, 3> operands;
    for (size_t i = 0; i < op.operands.size(); ++i) operands.push_back(operand(i)[0]);
    return {graph_.Compute(*scalar, std::move(operands))};
  }
  if (ir::SplitsElements(op)) return {PartOfElement(op, offset)};
  if (ir::JoinsElements(op)) return {JoinedElement(op, offset)};
  const auto at = [&] { return graph_.Unflatten(offset, op.shape().dims); };
  switch (op.opcode) {
    case Opcode::kReshape:
      return operand(0);
    case Opcode::kReal:
      return {operand(0)[0]};
    case Opcode::kImag:
      return {operand(0)[1]};
    case Opcode::kComplex:
      return {operand(0)[0], operand(1)[0]};
    case Opcode::kSelect: {
      const NodeId condition = operand(0)[0];
      const Parts on_true = operand(1);
      return graph_.Select(condition, on_true, operand(2));
    }
    case Opcode::kConstant: {
      const Shape part = {RealType(op.shape().type), {}};
      const auto size = static_cast<size_t>(part.byte_size());
      Parts parts;
      for (auto bytes = op.literal().bytes(); !bytes.empty(); bytes = bytes.subspan(size))
        parts.push_back(
            graph_.Constant(part.type, BitsOf(Literal::FromBytes(part, bytes.first(size)))));
      return parts;
    }
    case Opcode::kIota:
      return {graph_.IndexValue(at()[op.Int(Attr::kIotaDimension)], op.shape().type)};
    case Opcode::kDynamicSlice:
      return At(op.operands[0], Shifted(op, 1, at(), op.shape().dims));
    case Opcode::kGather:
      return Gather(op, at());
    case Opcode::kPad: {
      const Parts fill = Scalar(op.operands[1]);
      return Padded(op.operands[0], fill, at(), op.Ints(Attr::kEdgePaddingLow),
                    op.Ints(Attr::kInteriorPadding));
    }
    case Opcode::kConcatenate:
      return Concatenated(op, at());
    default:
      return At(op.operands[0], OperandIndices(op, at()));
  }
}

NodeId ElementBuilder::PartOfElement(const Op& op, const Index& offset) {
  const int64_t parts = op.shape().dims.back();
  const int width = BitWidth(op.shape().type);
  const ElementType wide = UnsignedLike(op.operand_shape(0).type);
  const NodeId whole =
      graph_.Bitcast(Element(op.operands[0], graph_.Quotient(offset, parts))[0], wide);
  const auto from_bit = [&](NodeId first) {
    return graph_.Convert(graph_.Binary(Opcode::kShiftRightLogical, whole, first),
                          UnsignedLike(op.shape().type));
  };
  const Index position = graph_.Remainder(offset, parts);
  // Interleaving two vectors is quicker than shifting each lane by its own amount.
  const NodeId part = parts == 2
                          ? graph_.Select(graph_.InRange(position, 0),
                                          graph_.Convert(whole, UnsignedLike(op.shape().type)),
                                          from_bit(graph_.Constant(wide, width)))
                          : from_bit(graph_.IndexValue(position * width, wide));
  return graph_.Bitcast(part, op.shape().type);
}

NodeId ElementBuilder::JoinedElement(const Op& op, const Index& offset) {
  const Shape& input = op.operand_shape(0);
  const int64_t parts = input.dims.back();
  const ElementType wide = UnsignedLike(op.shape().type);
  const std::vector<NodeId> sum = nests_.Fold(nullptr, {graph_.Constant(wide, 0)}, [&] {
    const Index position = nests_.Loops(op, {parts})[0];
    const NodeId part = graph_.Bitcast(Element(op.operands[0], offset * parts + position)[0],
                                       UnsignedLike(input.type));
    return std::vector{graph_.Binary(Opcode::kShiftLeft, graph_.Convert(part, wide),
                                     graph_.IndexValue(position * BitWidth(input.type), wide))};
  });
  return graph_.Bitcast(sum[0], op.shape().type);
}

std::vector<NodeId> ElementBuilder::Fold(const Op& op, const Indices& at) {
  if (op.opcode == Opcode::kDotGeneral) return Dot(op, at);
  return op.opcode == Opcode::kReduce ? Reduce(op, at) : ReduceWindow(op, at);
}

Parts ElementBuilder::Gather(const Op& op, const Indices& at) {
  return At(op.operands[0],
            WindowMap::OfGather(op).OperandIndices(at, [&](const Indices& where, int64_t limit) {
              return graph_.Start(At(op.operands[1], where)[0], limit);
            }));
}

// Indices are clamped rather than loads masked: what a clamped index reads is never selected.
Parts ElementBuilder::Padded(const Value* value, const Parts& fill, Indices at, const Dims& low,
                             const Dims& interior) {
  NodeId inside = graph_.True();
  for (size_t d = 0; d < at.size(); ++d) {
    const int64_t last = value->shape.dims[d] - 1;
    const int64_t step = last == 0 ? 1 : interior[d] + 1;
    const Index spread = at[d] + -low[d];
    inside = graph_.And(inside, graph_.InRange(spread, last * step));
    inside = graph_.And(inside, graph_.InRange(graph_.Remainder(spread, step), 0));
    at[d] = graph_.Quotient(graph_.Clamp(spread, last * step), step);
  }
  return graph_.Select(inside, At(value, at), fill);
}

Parts ElementBuilder::Concatenated(const Op& op, const Indices& at) {
  const int64_t along = op.Int(Attr::kDimension);
  std::optional<Parts> element;
  int64_t first = 0;
  for (const Value* part : op.operands) {
    const int64_t last = part->shape.dims[along] - 1;
    const Index inside = at[along] + -first;
    first += last + 1;
    if (graph_.RangeOf(inside).Outside(last)) continue;
    Indices indices = at;
    indices[along] = graph_.Clamp(inside, last);
    const Parts own = At(part, indices);
    element = element ? graph_.Select(graph_.InRange(inside, last), own, *element) : own;
  }
  TILERUN_CHECK(element.has_value());
  return *element;
}

std::vector<NodeId> ElementBuilder::Inits(const Op& op) {
  std::vector<NodeId> inits;
  for (const Value* init : std::span(op.operands).last(op.results.size())) {
    Append(inits, Scalar(init));
  }
  return inits;
}

std::vector<NodeId> ElementBuilder::Reduce(const Op& op, const Indices& at) {
  const Shape& input = op.operand_shape(0);
  const Dims kept = ir::OtherDims(input.rank(), op.Ints(Attr::kDimensions));
  const Dims reduced = ir::OtherDims(input.rank(), kept);
  const bool fuses = op.attributes.Find(Attr::kFusesProducts) != nullptr;
  return nests_.Fold(fuses ? nullptr : CombinerOfParts(op.regions[0]), Inits(op), [&] {
    const Indices indices = ir::Pick(ir::Join(at, nests_.Loops(op, ir::Pick(input.dims, reduced))),
                                     ir::InversePermutation(ir::Join(kept, reduced)));
    std::vector<NodeId> elements;
    for (const auto& result : op.results) {
      Append(elements, At(op.operands[result->index], indices));
    }
    return elements;
  });
}

// XLA:CPU skips a window's padding, so a sum or a product must not count the init again for it.
Parts ElementBuilder::WindowFill(const Op& op, size_t result) {
  Parts init = Scalar(op.operands[op.results.size() + result]);
  const ir::Block& region = op.regions[0];
  const Op* last = region.results[result]->producer;
  const ir::Values pair = {region.argument(result), region.argument(op.results.size() + result)};
  if (last == nullptr || !std::ranges::is_permutation(last->operands, pair)) return init;
  const Opcode combine = last->opcode;
  if (combine != Opcode::kAdd && combine != Opcode::kXor && combine != Opcode::kMultiply)
    return init;
  const NodeId identity = graph_.Constant(ElementType::kU8, combine == Opcode::kMultiply ? 1 : 0);
  init.assign(init.size(), graph_.Convert(identity, RealType(op.result(result)->shape.type)));
  return init;
}

std::vector<NodeId> ElementBuilder::ReduceWindow(const Op& op, const Indices& at) {
  return nests_.Fold(CombinerOfParts(op.regions[0]), Inits(op), [&] {
    // In order, because the choice among equal elements shows in a pooling gradient.
    Indices indices = nests_.Loops(op, op.Ints(Attr::kWindowDimensions), InOrder());
    Dims low;
    Dims interior;
    for (size_t d = 0; d < at.size(); ++d) {
      indices[d] = indices[d] * op.Ints(Attr::kWindowDilations)[d] +
                   at[d] * op.Ints(Attr::kWindowStrides)[d];
      low.push_back(op.Ints(Attr::kPadding)[2 * d]);
      interior.push_back(op.Ints(Attr::kBaseDilations)[d] - 1);
    }
    std::vector<NodeId> elements;
    for (size_t i = 0; i < op.results.size(); ++i) {
      Append(elements, Padded(op.operands[i], WindowFill(op, i), indices, low, interior));
    }
    return elements;
  });
}

std::vector<NodeId> ElementBuilder::Dot(const Op& op, const Indices& at) {
  const Dims summed = ir::Pick(op.operand_shape(0).dims, op.Ints(Attr::kLhsContractingDimensions));
  // The products of each part with each have sums of their own, which do not wait for each other.
  const bool is_complex = IsComplex(op.shape().type);
  const std::vector zeros(is_complex ? 4 : 1, graph_.Constant(RealType(op.shape().type), 0));
  std::vector<NodeId> sums = nests_.Fold(nullptr, zeros, [&] {
    const auto [left, right] = DotOperandIndices(op, at, nests_.Loops(op, summed));
    std::vector<NodeId> products;
    for (const NodeId x : At(op.operands[0], left)) {
      for (const NodeId y : At(op.operands[1], right))
        products.push_back(graph_.Binary(Opcode::kMultiply, x, y));
    }
    return products;
  });
  if (!is_complex) return sums;
  return {graph_.Binary(Opcode::kSubtract, sums[0], sums[3]),
          graph_.Binary(Opcode::kAdd, sums[1], sums[2])};
}

}  // namespace tilerun::loops
