#include "compiler/ir/queries.h"

#include <algorithm>

#include "compiler/ir/wide_combiner.h"

namespace tilerun::ir {

std::optional<Opcode> SoleBinaryOp(const Block& region) {
  if (region.arguments.size() != 2 || region.ops.size() != 1) return std::nullopt;
  const Op& op = *region.ops[0];
  if (region.results != ResultsOf(op) ||
      !std::ranges::is_permutation(op.operands, ArgumentsOf(region))) {
    return std::nullopt;
  }
  return op.opcode;
}

bool PassesValuesOn(const Op& op) {
  const Yield yield = FactsOf(op.opcode).yield;
  return yield == Yield::kCombined ? !Rounds(op.regions.back()) : yield == Yield::kPicked;
}

bool NeedsNoStep(const Op& op) {
  if (op.opcode == Opcode::kConstant || op.opcode == Opcode::kReshape ||
      op.opcode == Opcode::kUndefined) {
    return true;
  }
  const auto is_empty = [](const auto& result) { return result->shape.byte_size() == 0; };
  return !HasSideEffect(op) && std::ranges::all_of(op.results, is_empty);
}

bool IsHostWork(const Block& main, int device_count) {
  if (std::ranges::all_of(main.ops, [](const auto& op) { return NeedsNoStep(*op); })) return true;
  const auto are_scalars = [](const auto& values) {
    return std::ranges::all_of(values, [](const auto& value) { return value->shape.rank() == 0; });
  };
  bool is_scalar_code = device_count == 1 && are_scalars(main.results);
  Walk(main, [&](const Op& op) {
    is_scalar_code = is_scalar_code && op.opcode != Opcode::kWhile &&
                     op.opcode != Opcode::kCustomCall && are_scalars(op.operands) &&
                     are_scalars(op.results);
  });
  return is_scalar_code;
}

}  // namespace tilerun::ir
