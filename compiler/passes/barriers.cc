#include "compiler/passes/barriers.h"

#include "compiler/ir/queries.h"
#include "compiler/ir/rewrite.h"
#include "compiler/passes/passes.h"

namespace tilerun::passes {

void ReplaceBarriers(ir::Block& main,
                     absl::FunctionRef<ir::Value*(ir::Builder&, ir::Value*)> pass_on) {
  ir::RewriteAll(main, [&](ir::Op& op, ir::Builder& b) -> ir::Replacement {
    // Later passes walk chains of reshapes, which only barriers have kept from being merged.
    if (op.opcode == ir::Opcode::kReshape) op.operands[0] = ir::BaseOf(op.operands[0]);
    if (op.opcode != ir::Opcode::kOptimizationBarrier) return {};
    ir::Values results;
    for (ir::Value* operand : op.operands) results.push_back(pass_on(b, operand));
    return results;
  });
}

void RemoveBarriers(ir::Block& main) {
  ReplaceBarriers(main, [](ir::Builder&, ir::Value* x) { return x; });
}

}  // namespace tilerun::passes
