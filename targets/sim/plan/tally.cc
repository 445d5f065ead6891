#include "targets/sim/plan/tally.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/cord.h"
#include "targets/sim/plan/saturating.h"

namespace tilerun::tiles {
namespace {

using proto::TileRegion;

constexpr const char* kPayloadUrl = "type.googleapis.com/tilerun.proto.TilePlan";

std::vector<int64_t> RegionRuns(const proto::TilePlan& plan, std::span<const BranchCount> counts) {
  std::map<std::pair<int, int>, int64_t> counted;
  std::set<int> counted_ops;
  for (const BranchCount& count : counts) {
    counted[{count.op_id, count.branch}] += count.count;
    counted_ops.insert(count.op_id);
  }
  std::vector<int64_t> runs;
  for (const TileRegion& region : plan.regions()) {
    if (region.kind() == TileRegion::MAIN) {
      runs.push_back(1);
      continue;
    }
    const int64_t entries = runs[plan.steps(static_cast<int>(region.step())).region()];
    const int64_t times = region.runs_are_assumed() && counted_ops.contains(region.op_id())
                              ? counted[{region.op_id(), region.branch()}]
                              : Times(entries, region.runs());
    runs.push_back(region.kind() == TileRegion::CONDITION ? Plus(times, entries) : times);
  }
  return runs;
}

}  // namespace

void Add(const proto::Cycles& part, int64_t runs, proto::Cycles& sum) {
  sum.set_sync(Plus(sum.sync(), Times(part.sync(), runs)));
  sum.set_exchange(Plus(sum.exchange(), Times(part.exchange(), runs)));
  sum.set_compute(Plus(sum.compute(), Times(part.compute(), runs)));
  sum.set_host(Plus(sum.host(), Times(part.host(), runs)));
  sum.set_remote(Plus(sum.remote(), Times(part.remote(), runs)));
  sum.set_collective(Plus(sum.collective(), Times(part.collective(), runs)));
}

void Add(const proto::Traffic& part, int64_t runs, proto::Traffic& sum) {
  sum.set_from_host(Plus(sum.from_host(), Times(part.from_host(), runs)));
  sum.set_to_host(Plus(sum.to_host(), Times(part.to_host(), runs)));
  sum.set_from_remote(Plus(sum.from_remote(), Times(part.from_remote(), runs)));
  sum.set_to_remote(Plus(sum.to_remote(), Times(part.to_remote(), runs)));
  sum.set_to_chips(Plus(sum.to_chips(), Times(part.to_chips(), runs)));
}

Tally TallyRun(const proto::TilePlan& plan, std::span<const BranchCount> counts) {
  const std::vector<int64_t> region_runs = RegionRuns(plan, counts);
  Tally tally;
  for (const proto::TileStep& step : plan.steps()) {
    const int64_t runs = region_runs[step.region()];
    Add(step.cycles(), runs, tally.cycles);
    Add(step.traffic(), runs, tally.traffic);
    tally.step_runs.push_back(runs);
    tally.step_cycles.push_back(Times(Total(step.cycles()), runs));
  }
  return tally;
}

bool NeedsCounts(const proto::TilePlan& plan) {
  return std::ranges::any_of(plan.regions(), &TileRegion::runs_are_assumed);
}

int64_t Total(const proto::Cycles& cycles) {
  int64_t total = 0;
  for (const int64_t phase : {cycles.sync(), cycles.exchange(), cycles.compute(), cycles.host(),
                              cycles.remote(), cycles.collective()}) {
    total = Plus(total, phase);
  }
  return total;
}

void AttachPlan(const proto::TilePlan& plan, absl::Status& status) {
  // Named, as Clang and GCC mangle the constructor that takes a temporary differently.
  const std::string bytes = plan.SerializeAsString();
  status.SetPayload(kPayloadUrl, absl::Cord(bytes));
}

std::optional<proto::TilePlan> AttachedPlan(const absl::Status& status) {
  const auto payload = status.GetPayload(kPayloadUrl);
  proto::TilePlan plan;
  if (!payload || !plan.ParseFromString(std::string(*payload))) return std::nullopt;
  return plan;
}

}  // namespace tilerun::tiles
