#include "targets/cpu/blocks/block_writer.h"

#include <limits>

#include "compiler/ir/dims.h"

namespace tilerun::cpu {
namespace {

using ir::Attr;
using ir::Direction;
using ir::Opcode;
using ir::Value;
using ir::Values;
using enum ElementType;

Value* Widened(ir::Builder& b, Value* x) { return x->shape.type == kF64 ? x : b.Convert(x, kF32); }

}  // namespace

Dims Place::DimsOf(const Layout& layout) const {
  Dims dims;
  for (const Parts& parts : layout) dims.push_back(Product(DimsOfParts({parts})));
  return dims;
}

Dims Place::DimsOfParts(const Layout& layout) const {
  Dims dims;
  for (const auto [label, size] : Flattened(layout))
    dims.push_back(label == kNoLabel ? size : sizes[label]);
  return dims;
}

Dims DimsOfParts(const Layout& layout) {
  Dims dims;
  for (const Part part : Flattened(layout)) dims.push_back(part.size);
  return dims;
}

Value* Fold(ir::Builder& b, Opcode opcode, Value* x, const Dims& dimensions) {
  if (dimensions.empty()) return x;
  const int64_t init = opcode == Opcode::kAnd       ? 1
                       : opcode == Opcode::kMinimum ? std::numeric_limits<int32_t>::max()
                                                    : 0;
  const ElementType type = x->shape.type;
  return b
      .Reduce({x}, {b.Splat({type, {}}, static_cast<double>(init))}, dimensions,
              ir::BinaryRegion(opcode, type))
      ->result();
}

Value* All(ir::Builder& b, Value* x) {
  return Fold(b, Opcode::kAnd, x, ir::Sequence(x->shape.rank()));
}

Value* IsModerate(ir::Builder& b, Value* x) {
  Value* size = b.Unary(Opcode::kAbs, Widened(b, x));
  return b.Compare(Direction::kLe, size, b.Splat(size->shape, kModerate));
}

Values BlockWriter::StartsOf(const Layout& layout) {
  Values starts;
  for (const Part part : Flattened(layout)) {
    starts.push_back(part.label == kNoLabel ? b_.IntegerSplat({kS32, {}}, 0)
                                            : place_.starts[part.label]);
  }
  return starts;
}

Value* BlockWriter::BlockOf(int id) {
  if (blocks_[id] != nullptr) return blocks_[id];
  const Node& node = sweep_.nodes[id];
  if (node.is_read) {
    const Dims sizes = place_.DimsOfParts(node.layout);
    Value* part =
        b_.CreateOne(Opcode::kDynamicSlice, ir::Join({wholes_[id]}, StartsOf(node.layout)),
                     node.value->shape.WithDims(sizes), {{Attr::kSliceSizes, sizes}});
    return blocks_[id] = b_.Reshape(part, place_.DimsOf(node.layout));
  }
  Values operands;
  for (const int operand : node.operands) operands.push_back(BlockOf(operand));
  return blocks_[id] = Repeat(node, std::move(operands), place_);
}

Value* BlockWriter::Repeat(const Node& node, Values operands, const Place& place) {
  const ir::Op& op = *node.value->producer;
  const Dims dims = place.DimsOf(node.layout);
  b_.set_location(op.location);
  if (op.opcode == Opcode::kIota) {
    const int64_t along = op.Int(Attr::kIotaDimension);
    Value* counts = b_.Iota({kS32, dims}, along);
    for (Value* start : StartsOf({node.layout[along]})) {
      counts = b_.Binary(Opcode::kAdd, counts, b_.Broadcast(start, dims));
    }
    return b_.Convert(counts, op.shape().type);
  }
  Value* block = b_.Clone(op, std::move(operands))->result();
  block->shape.dims = dims;
  return block;
}

Value* BlockWriter::Store(const Sweep::Output& output, Value* whole) {
  const Node& node = sweep_.nodes[output.node];
  Value* block = b_.Reshape(BlockOf(output.node), place_.DimsOfParts(node.layout));
  Values starts = StartsOf(node.layout);
  if (!output.is_partial) return b_.DynamicUpdateSlice(whole, block, starts);

  const ir::Op& op = *node.value->producer;
  ir::Block combiner = op.regions.empty() ? ir::BinaryRegion(Opcode::kAdd, op.shape().type)
                                          : ir::CloneBlock(op.regions[0]);
  if (starts.empty()) return b_.Inline(combiner, Values{whole, block})[0];
  for (Value*& start : starts) start = b_.Reshape(start, {1});
  const Dims all = ir::Sequence(whole->shape.rank());
  Value* folded =
      b_.CreateOne(Opcode::kScatter, {whole, b_.Concatenate(starts, 0), block}, whole->shape,
                   {{Attr::kIndexVectorDim, int64_t{0}},
                    {Attr::kInputBatchingDims, Dims()},
                    {Attr::kInsertedWindowDims, Dims()},
                    {Attr::kScatterDimsToOperandDims, all},
                    {Attr::kScatterIndicesBatchingDims, Dims()},
                    {Attr::kUpdateWindowDims, all}});
  folded->producer->regions.push_back(std::move(combiner));
  return folded;
}

Value* BlockWriter::HiddenColumnOf(int id, const HiddenColumns& hidden, Label column,
                                   Values& known) {
  const Node& node = sweep_.nodes[id];
  if (!Has(node.layout, column)) return BlockOf(id);
  if (hidden.stand_ins[id] >= 0) return HiddenColumnOf(hidden.stand_ins[id], hidden, column, known);
  if (known[id] != nullptr) return known[id];
  Values operands;
  for (const int operand : node.operands)
    operands.push_back(HiddenColumnOf(operand, hidden, column, known));
  Place narrow = place_;
  narrow.sizes[column] = 1;
  return known[id] = Repeat(node, std::move(operands), narrow);
}

Value* BlockWriter::Check(const HiddenColumns& hidden, Label column) {
  using Kind = HiddenColumns::Check::Kind;
  Values known(sweep_.nodes.size());
  Value* holds = b_.Splat({kPred, {}}, 1);
  for (const auto [kind, id, other] : hidden.checks) {
    Value* x = HiddenColumnOf(id, hidden, column, known);
    if (kind == Kind::kIsZero) {
      x = b_.Compare(Direction::kEq, x, b_.Splat(x->shape, 0));
    } else if (kind == Kind::kIsAtMostOther) {
      const ir::Op& maximum = *BlockOf(other)->producer;
      x = b_.Clone(maximum, {x, maximum.operands[1]})->result();
      x = b_.Compare(Direction::kLe, x, maximum.result());
    } else {
      x = Widened(b_, x);
      x = IsModerate(
          b_, kind == Kind::kIsModerate ? x : b_.Binary(Opcode::kDivide, b_.Splat(x->shape, 1), x));
    }
    holds = b_.Binary(Opcode::kAnd, holds, All(b_, x));
  }
  return holds;
}

}  // namespace tilerun::cpu
