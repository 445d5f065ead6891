#include "compiler/ir/wide_combiner.h"

#include <algorithm>

#include "compiler/ir/rewrite.h"

namespace tilerun::ir {
namespace {

bool IsNarrow(const Value* value) { return SummingType(value->shape.type) != value->shape.type; }

bool HasAnyFormat(const Op& op) {
  return op.opcode == Opcode::kConstant ||
         (IsElementwise(op.opcode) && op.opcode != Opcode::kReducePrecision);
}

}  // namespace

bool Rounds(const Block& combiner) {
  return std::ranges::any_of(combiner.ops, [](const auto& op) {
    const bool is_arithmetic = op->opcode == Opcode::kAdd || op->opcode == Opcode::kSubtract ||
                               op->opcode == Opcode::kMultiply || op->opcode == Opcode::kFma;
    return is_arithmetic && IsFloat(op->shape().type);
  });
}

std::optional<Block> Widened(const Block& combiner) {
  if (std::ranges::none_of(combiner.results, IsNarrow) || !Rounds(combiner) ||
      !std::ranges::all_of(combiner.ops, [](const auto& op) { return HasAnyFormat(*op); })) {
    return std::nullopt;
  }
  Block wide = CloneBlock(combiner);
  for (const auto& argument : wide.arguments)
    argument->shape.type = SummingType(argument->shape.type);
  RewriteBlock(wide, [](Op& op, Builder& b) -> Replacement {
    const ElementType type = SummingType(op.shape().type);
    if (op.opcode == Opcode::kConstant)
      return ReplaceWith(b.Convert(b.Constant(op.literal()), type));
    op.result()->shape.type = type;
    return {};
  });
  return wide;
}

}  // namespace tilerun::ir
