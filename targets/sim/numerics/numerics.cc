#include "targets/sim/numerics/numerics.h"

#include "compiler/ir/control_flow.h"
#include "compiler/ir/rewrite.h"
#include "compiler/passes/widen_sums.h"
#include "targets/cpu/passes/passes.h"
#include "targets/sim/numerics/rewrites.h"

namespace tilerun::numerics {

bool HasTraps(const config::Sim& sim) {
  const config::FloatingPoint& mode = sim.floating_point();
  return mode.trap_invalid() || mode.trap_divide_by_zero() || mode.trap_overflow();
}

bool IsAskedFor(const config::Sim& sim) {
  const config::FloatingPoint& mode = sim.floating_point();
  return HasTraps(sim) || mode.saturate_f16() || mode.stochastic_rounding() ||
         sim.partials() == config::Sim::F16;
}

void Apply(ir::Module& module, const config::Sim& sim, const config::Chip& chip) {
  const config::FloatingPoint& mode = sim.floating_point();
  ir::Block& main = module.main;
  ir::RemoveDeadOps(main);
  // Early, so that traps see the user's own ops, and check the results of all the rewrites below.
  if (HasTraps(sim)) InsertTraps(main, mode);
  if (sim.partials() == config::Sim::F16) {
    RoundPartials(main, chip.f16_with_f16_partials().inputs());
  }
  cpu::UnifyContractionTypes(main);
  // A sum then rounds in a convert, which the rewrites below see.
  ir::RewriteArrayOps(main, passes::WidenSum);
  // It would hide from the trap the overflow that must fail the run.
  if (mode.saturate_f16() && !mode.trap_overflow()) SaturateF16(main);
  if (mode.stochastic_rounding()) {
    RoundStochastically(main, int64_t{module.replica_count} * module.partition_count);
  }
}

}  // namespace tilerun::numerics
