#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "compiler/eval/evaluator.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/threshold.h"
#include "compiler/passes/passes.h"

namespace tilerun::passes {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;

// Larger values are quicker to compute in a kernel than to fold and keep.
constexpr ir::Threshold<int64_t> kMaxElements(4096);

bool IsSmall(const Value* value) {
  return value->shape.element_count() <= kMaxElements && value->shape.type != ElementType::kToken;
}

class ConstantFolder {
 public:
  void Run(ir::Block& block) {
    ir::RewriteBlock(block, [&](Op& op, ir::Builder& b) -> ir::Replacement {
      for (ir::Block& region : op.regions) ConstantFolder().Run(region);
      if (!CanFold(op)) return {};
      // These cost a kernel nothing, and say more than a table of their elements would.
      if (op.operands.empty() || op.opcode == Opcode::kBroadcastInDim) {
        known_.insert(op.result());
        return {};
      }
      const absl::StatusOr<std::vector<Literal>> results = Evaluate(op);
      if (!results.ok()) return {};
      ir::Values constants;
      for (const Literal& result : *results) {
        constants.push_back(result.IsSplat()
                                ? b.Broadcast(b.Constant(result.Element(0)), result.shape().dims)
                                : b.Constant(result));
        known_.insert(constants.back());
      }
      return constants;
    });
  }

  // A program whose results are constants runs no kernel.
  void FoldResults(ir::Block& main) {
    for (Value*& result : main.results) {
      if (!known_.contains(result) || result->producer->opcode == Opcode::kConstant) continue;
      if (const auto folded = Evaluate(*result->producer); folded.ok()) {
        result = ir::Builder(main, result->producer->location).Constant((*folded)[0]);
      }
    }
  }

 private:
  bool CanFold(const Op& op) const {
    if (ir::IsLoopOrCase(op.opcode) || op.opcode == Opcode::kOptimizationBarrier ||
        op.opcode == Opcode::kUndefined) {
      return false;
    }
    return std::ranges::all_of(op.operands, [&](const Value* x) { return known_.contains(x); }) &&
           std::ranges::all_of(ir::ResultsOf(op), IsSmall) && eval::CanEvaluate(op);
  }

  // Known operands are constants, iotas and broadcasts of those.
  static absl::StatusOr<std::vector<Literal>> Evaluate(const Op& op) {
    if (op.opcode == Opcode::kConstant) return std::vector{op.literal()};
    std::vector<Literal> operands;
    for (const Value* operand : op.operands) {
      TILERUN_ASSIGN_OR_RETURN(std::vector<Literal> results, Evaluate(*operand->producer));
      operands.push_back(std::move(results[0]));
    }
    return eval::Evaluate(op, operands);
  }

  absl::flat_hash_set<const Value*> known_;
};

}  // namespace

void FoldConstants(ir::Block& main) {
  ConstantFolder folder;
  folder.Run(main);
  folder.FoldResults(main);
}

}  // namespace tilerun::passes
