// The error of a program that does not fit.
#pragma once

#include <span>

#include "absl/status/status.h"
#include "compiler/ir/ir.h"
#include "targets/sim/plan/machine.h"
#include "targets/sim/plan/tile_plan.pb.h"

namespace tilerun::tiles {

// OK if the plan fits. If not, sets its `refusal`, and returns RESOURCE_EXHAUSTED with the plan
// attached (see AttachedPlan). `locations` are by origin.
absl::Status CheckFit(const ir::Module& module, std::span<const ir::Location> locations,
                      const Machine& machine, proto::TilePlan& plan);

}  // namespace tilerun::tiles
