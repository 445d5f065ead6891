#pragma once

#include <span>

#include "targets/sim/plan/machine.h"
#include "targets/sim/plan/steps.h"

namespace tilerun::tiles {

// Does what needs the time of whole regions: hides the transfers that IO tiles make behind the
// other steps, and picks each case's slowest branch. `overlaps` is by step.
void TimeRegions(std::span<const Overlap> overlaps, const Machine& machine, proto::TilePlan& plan);

}  // namespace tilerun::tiles
