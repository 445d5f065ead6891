#include <optional>

#include "compiler/ir/dims.h"
#include "compiler/ir/rewrite.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using ir::Attr;
using ir::Builder;
using ir::Direction;
using ir::Op;
using ir::Opcode;
using ir::ProducerIf;
using ir::Value;

bool IsCompare(const Value* result, Direction direction, Value* x, Value* y) {
  const Op* op = ProducerIf(result, Opcode::kCompare);
  return op != nullptr && op->operands == ir::Values{x, y} &&
         op->Int(Attr::kComparisonDirection) == static_cast<int64_t>(direction) &&
         op->Int(Attr::kTotalOrder) == 0;
}

// The `or` that picks `on_true` over `on_false`, or null.
const Op* ConditionOf(const Value* result, const Value* on_true, const Value* on_false) {
  const Op* select = ProducerIf(result, Opcode::kSelect);
  if (select == nullptr || select->operands[1] != on_true || select->operands[2] != on_false) {
    return nullptr;
  }
  return ProducerIf(select->operands[0], Opcode::kOr);
}

// JAX's argmax combines (x, i) and (y, j) so that the first wins if x > y, or x != x, or x == y and
// i < j. Returns kMaximum for that region, and kMinimum for argmin's.
std::optional<Opcode> ExtremumOf(const ir::Block& combiner) {
  Value* x = combiner.argument(0);
  Value* i = combiner.argument(1);
  Value* y = combiner.argument(2);
  Value* j = combiner.argument(3);
  const Op* x_wins = ConditionOf(combiner.results[0], x, y);
  const Op* i_wins = ConditionOf(combiner.results[1], i, j);
  if (x_wins == nullptr || i_wins == nullptr || i_wins->operands[0] != x_wins->result()) return {};
  const Op* tie = ProducerIf(i_wins->operands[1], Opcode::kAnd);
  if (tie == nullptr || !IsCompare(tie->operands[0], Direction::kEq, x, y) ||
      !IsCompare(tie->operands[1], Direction::kLt, i, j) ||
      !IsCompare(x_wins->operands[1], Direction::kNe, x, x)) {
    return {};
  }
  if (IsCompare(x_wins->operands[0], Direction::kGt, x, y)) return Opcode::kMaximum;
  if (IsCompare(x_wins->operands[0], Direction::kLt, x, y)) return Opcode::kMinimum;
  return {};
}

// If any element is NaN, so is the extremum.
Value* IsExtreme(Builder& b, Value* x, Value* extremum) {
  Value* equal = b.Compare(Direction::kEq, x, extremum);
  if (!IsFloat(x->shape.type)) return equal;
  return b.Binary(Opcode::kOr, equal, b.Compare(Direction::kNe, x, x));
}

ir::Replacement Expand(Op& op, Builder& b) {
  if (op.opcode != Opcode::kReduce || op.results.size() != 2) return {};
  const Shape& input = op.operand_shape(0);
  const ElementType index_type = op.operand_shape(1).type;
  if (IsComplex(input.type) || !IsInteger(index_type)) return {};
  const std::optional<Opcode> opcode = ExtremumOf(op.regions[0]);
  if (!opcode) return {};

  const Dims& reduced = op.Ints(Attr::kDimensions);
  const auto reduce = [&](Opcode combine, Value* x, Value* init) {
    return b.Reduce({x}, {init}, reduced, ir::BinaryRegion(combine, x->shape.type))->result();
  };
  Value* extremum = reduce(*opcode, op.operands[0], op.operands[2]);
  Value* spread = b.Broadcast(extremum, input.dims, ir::OtherDims(input.rank(), reduced));

  const uint64_t greatest = ~uint64_t{0} >> (64 - BitWidth(index_type) + IsSigned(index_type));
  Value* none = b.IntegerSplat({index_type, {}}, static_cast<int64_t>(greatest));
  Value* candidates =
      b.Select(IsExtreme(b, op.operands[0], spread), op.operands[1], b.Broadcast(none, input.dims));
  Value* first = reduce(Opcode::kMinimum, candidates, none);

  const Dims& dims = op.shape().dims;
  Value* init_is_extreme = IsExtreme(b, b.Broadcast(op.operands[2], dims), extremum);
  Value* with_init = b.Binary(Opcode::kMinimum, first, b.Broadcast(op.operands[3], dims));
  return ir::Values{extremum, b.Select(init_is_extreme, with_init, first)};
}

}  // namespace

void ExpandArgExtrema(ir::Block& main) { ir::RewriteAll(main, Expand); }

}  // namespace tilerun::cpu
