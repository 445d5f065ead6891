#include "compiler/ir/constants.h"
#include "compiler/ir/queries.h"
#include "compiler/loops/lower.h"
#include "compiler/passes/barriers.h"
#include "targets/cpu/engines.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using ir::Opcode;

bool CouldBeFusedIntoUsers(const ir::Value* value) {
  const ir::Value* base = ir::BaseOf(value);
  return base->producer != nullptr && IsGenerated(*base->producer) &&
         !loops::MustBeRoot(*base->producer) && ir::SplatOf(base) == nullptr;
}

}  // namespace

void NarrowBarriers(ir::Block& main) {
  passes::ReplaceBarriers(main, [](ir::Builder& b, ir::Value* x) {
    return CouldBeFusedIntoUsers(x) ? b.CreateOne(Opcode::kOptimizationBarrier, {x}, x->shape) : x;
  });
}

}  // namespace tilerun::cpu
