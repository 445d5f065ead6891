#include "compiler/ir/constants.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/rewrite.h"
#include "compiler/kernel/lower.h"
#include "compiler/passes/passes.h"
#include "compiler/plan/engines.h"

namespace tilerun::passes {
namespace {

using ir::Opcode;

bool CouldBeFusedIntoUsers(const ir::Value* value) {
  const ir::Value* base = ir::BaseOf(value);
  return base->producer != nullptr && plan::IsGenerated(*base->producer) &&
         !kernel::MustBeRoot(*base->producer) && ir::SplatOf(base) == nullptr;
}

void ReplaceBarriers(ir::Block& main,
                     absl::FunctionRef<ir::Value*(ir::Builder&, ir::Value*)> pass_on) {
  ir::RewriteAll(main, [&](ir::Op& op, ir::Builder& b) -> ir::Replacement {
    // Later passes walk chains of reshapes, which only barriers have kept from being merged.
    if (op.opcode == Opcode::kReshape) op.operands[0] = ir::BaseOf(op.operands[0]);
    if (op.opcode != Opcode::kOptimizationBarrier) return {};
    ir::Values results;
    for (ir::Value* operand : op.operands) results.push_back(pass_on(b, operand));
    return results;
  });
}

}  // namespace

void NarrowBarriers(ir::Block& main) {
  ReplaceBarriers(main, [](ir::Builder& b, ir::Value* x) {
    return CouldBeFusedIntoUsers(x) ? b.CreateOne(Opcode::kOptimizationBarrier, {x}, x->shape) : x;
  });
}

void RemoveBarriers(ir::Block& main) {
  ReplaceBarriers(main, [](ir::Builder&, ir::Value* x) { return x; });
}

}  // namespace tilerun::passes
