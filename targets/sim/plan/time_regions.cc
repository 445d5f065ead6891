#include "targets/sim/plan/time_regions.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "targets/sim/plan/saturating.h"
#include "targets/sim/plan/tally.h"

namespace tilerun::tiles {
namespace {

using proto::TileRegion;

int64_t LinkCycles(const proto::TileStep& step) {
  return Plus(step.cycles().host(), step.cycles().remote());
}

// Hides as much of the step's transfer as `slack` and the IO tiles' memory allow. The bytes then
// cross the exchange, between those few tiles and the rest.
void Hide(const Machine& machine, proto::TileStep& step, int64_t& slack) {
  const proto::Traffic& traffic = step.traffic();
  const double bytes = Real(traffic.from_host()) + Real(traffic.to_host()) +
                       Real(traffic.from_remote()) + Real(traffic.to_remote());
  const double tile_bytes = bytes / machine.sim().io_tiles();
  const double held = std::min(tile_bytes, Real(machine.usable_tile_bytes()));
  if (held == 0) return;
  const int64_t hidden =
      std::min({slack, LinkCycles(step), Count(Real(LinkCycles(step)) * (held / tile_bytes))});
  const Phases passing = machine.Exchange(held);
  if (Real(hidden) <= passing.total()) return;

  slack -= hidden;
  step.set_overlapped_cycles(hidden);
  proto::Cycles& cycles = *step.mutable_cycles();
  const int64_t of_host = std::min(hidden, cycles.host());
  cycles.set_host(cycles.host() - of_host);
  cycles.set_remote(cycles.remote() - (hidden - of_host));
  cycles.set_sync(Plus(cycles.sync(), Count(passing.sync)));
  cycles.set_exchange(Plus(cycles.exchange(), Count(passing.exchange)));
}

}  // namespace

void TimeRegions(std::span<const Overlap> overlaps, const Machine& machine, proto::TilePlan& plan) {
  std::vector<std::vector<int>> members(plan.regions_size());
  for (int s = 0; s < plan.steps_size(); ++s) members[plan.steps(s).region()].push_back(s);

  // By step: the time of its regions, and of a case, its slowest branch so far.
  std::vector<int64_t> nested(plan.steps_size());
  std::vector<TileRegion*> slowest(plan.steps_size());
  const auto on_chip = [&](int s) {
    return Plus(Total(plan.steps(s).cycles()) - LinkCycles(plan.steps(s)), nested[s]);
  };

  for (int r = plan.regions_size() - 1; r >= 0; --r) {
    TileRegion& region = *plan.mutable_regions(r);
    // A transfer inward runs beside the steps before it, and one outward beside those after it. In
    // a loop, that is all of them.
    const auto hide = [&](Overlap direction, const auto& steps) {
      const bool loops = region.kind() == TileRegion::BODY;
      int64_t slack = 0;
      for (const int s : steps) slack = Plus(slack, loops ? on_chip(s) : 0);
      for (const int s : steps) {
        if (overlaps[s] == direction) Hide(machine, *plan.mutable_steps(s), slack);
        if (!loops) slack = Plus(slack, on_chip(s));
      }
    };
    if (machine.sim().io_tiles() > 0) {
      hide(Overlap::kInbound, members[r]);
      hide(Overlap::kOutbound, std::views::reverse(members[r]));
    }

    int64_t cycles = 0;
    for (const int s : members[r])
      cycles = Plus(cycles, Plus(Total(plan.steps(s).cycles()), nested[s]));
    const uint32_t owner = region.step();
    if (region.kind() == TileRegion::CONDITION || region.kind() == TileRegion::BODY) {
      nested[owner] = Plus(nested[owner], Times(cycles, region.runs()));
    } else if (region.kind() == TileRegion::BRANCH && cycles >= nested[owner]) {
      if (slowest[owner] != nullptr) slowest[owner]->set_runs(0);
      slowest[owner] = &region;
      region.set_runs(1);
      nested[owner] = cycles;
    }
  }
}

}  // namespace tilerun::tiles
