// Plans a program for a simulated chip, from shapes alone. Any thread may call.
#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "compiler/ir/ir.h"
#include "config/chip.pb.h"
#include "config/options.pb.h"
#include "targets/sim/plan/tile_plan.pb.h"

namespace tilerun::tiles {

// `main` stands in for `module.main`: one device's program, simplified but not fused. `locations`
// are by origin, for the error of a program that does not fit, which refusal.h describes.
absl::StatusOr<proto::TilePlan> PlanTiles(const ir::Block& main, const ir::Module& module,
                                          std::span<const ir::Location> locations,
                                          const config::Chip& chip, const config::Options& options);

// Gives the plan's regions the ids that their loops and cases have in the final, numbered IR.
void BindRegions(const ir::Block& main, proto::TilePlan& plan);

}  // namespace tilerun::tiles
