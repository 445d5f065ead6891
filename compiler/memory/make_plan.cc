#include "compiler/memory/make_plan.h"

#include "compiler/memory/assign_buffers.h"
#include "compiler/memory/overlap_collectives.h"
#include "compiler/memory/pack_arena.h"

namespace tilerun::memory {

Plan MakePlan(const ir::Block& main, std::span<const ir::Donation> donations,
              StepChooser& chooser) {
  Plan plan = AssignBuffers(main, donations, chooser);
  OverlapCollectives(plan);
  PackArena(plan);
  return plan;
}

}  // namespace tilerun::memory
