// Adds up a TilePlan for one run. Any thread may call. Sums stop at the largest int64.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "targets/sim/plan/tile_plan.pb.h"

namespace tilerun::tiles {

inline constexpr int kTilePlanVersion = 1;

// As Profile::BranchCount: over a whole run, the trips of a while (branch 0), or how often a case
// took one branch. `op_id` is that of the Program.
struct BranchCount {
  int op_id = -1;
  int branch = 0;
  int64_t count = 0;
};

struct Tally {
  proto::Cycles cycles;
  proto::Traffic traffic;

  // By step of the plan: how often it ran, and the cycles of all those runs.
  std::vector<int64_t> step_runs;
  std::vector<int64_t> step_cycles;
};

// A region that `counts` does not name runs as often as the plan says, so without counts this is
// the estimate. In a case of which any branch is named, the others did not run.
Tally TallyRun(const proto::TilePlan& plan, std::span<const BranchCount> counts = {});

// Whether real counts can differ from the plan's. If not, one tally serves every run.
bool NeedsCounts(const proto::TilePlan& plan);

// Adds `runs` times `part` to `sum`.
void Add(const proto::Cycles& part, int64_t runs, proto::Cycles& sum);
void Add(const proto::Traffic& part, int64_t runs, proto::Traffic& sum);

int64_t Total(const proto::Cycles& cycles);

// The error of a program that does not fit carries its plan, so that a report can be written.
void AttachPlan(const proto::TilePlan& plan, absl::Status& status);
std::optional<proto::TilePlan> AttachedPlan(const absl::Status& status);

}  // namespace tilerun::tiles
