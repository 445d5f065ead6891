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

}  // namespace tilerun::ir
