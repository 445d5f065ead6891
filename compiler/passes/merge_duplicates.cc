#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "compiler/ir/rewrite.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/same_work.h"

namespace tilerun::passes {
namespace {

using ir::Op;
using ir::Opcode;

struct Computation {
  explicit Computation(const Op& computing) : op(&computing), operands(computing.operands) {
    if (op->opcode == Opcode::kAdd || op->opcode == Opcode::kMultiply) std::ranges::sort(operands);
  }

  const Op* op;
  ir::Values operands;  // In one order, if theirs does not matter.

  bool operator==(const Computation& other) const {
    return operands == other.operands && SameBesidesOperands(*op, *other.op);
  }

  template <typename H>
  friend H AbslHashValue(H hash, const Computation& key) {
    for (const auto& [attr, value] : key.op->attributes.entries()) {
      hash = std::visit([&](const auto& x) { return H::combine(std::move(hash), x); }, value);
    }
    return H::combine(std::move(hash), key.op->opcode, key.operands, key.op->shape());
  }
};

}  // namespace

void MergeDuplicates(ir::Block& main) {
  absl::flat_hash_set<Computation> seen;
  ir::RewriteBlock(main, [&](Op& op, ir::Builder&) -> ir::Replacement {
    for (ir::Block& region : op.regions) MergeDuplicates(region);
    if (op.results.empty() || ir::HasSideEffect(op) || op.opcode == Opcode::kOptimizationBarrier ||
        op.opcode == Opcode::kUndefined) {
      return {};
    }
    const auto [first, added] = seen.emplace(op);
    return added ? ir::Replacement() : ir::ResultsOf(*first->op);
  });
}

}  // namespace tilerun::passes
