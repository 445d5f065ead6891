#include "targets/sim/plan/plan_tiles.h"

#include <algorithm>
#include <deque>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/control_flow.h"
#include "compiler/memory/reorder_for_stores.h"
#include "config/options.h"
#include "targets/sim/plan/list_steps.h"
#include "targets/sim/plan/place_tensors.h"
#include "targets/sim/plan/refusal.h"
#include "targets/sim/plan/saturating.h"
#include "targets/sim/plan/tally.h"
#include "targets/sim/plan/time_regions.h"
#include "targets/sim/plan/transfers.h"

namespace tilerun::tiles {
namespace {

void DescribeChip(const Machine& machine, proto::TilePlan& plan) {
  const config::Chip& chip = machine.chip();
  plan.set_version(kTilePlanVersion);
  plan.set_chip(chip.name());
  plan.set_clock_hz(chip.clock_hz());
  plan.set_tiles(chip.tiles());
  plan.set_io_tiles(machine.sim().io_tiles());
  plan.set_bytes_per_tile(chip.bytes_per_tile());
  plan.set_reserved_bytes_per_tile(chip.bytes_per_tile() - machine.usable_tile_bytes());
}

void SizeProgram(const Machine& machine, Steps& steps) {
  int64_t tiles = 0;
  for (const Step& step : steps.steps) {
    tiles += step.work.product ? machine.tiles() : std::max<int64_t>(step.tiles, 1);
  }
  int64_t bytes = Times(tiles, machine.chip().compute().code_bytes_per_step());
  steps.plan.set_code_bytes(bytes);
  for (const Tensor& tensor : steps.tensors) {
    if (tensor.kind == proto::TileTensor::CONSTANT) bytes = Plus(bytes, tensor.shape.byte_size());
  }
  steps.plan.set_load_bytes(bytes);
}

void SpareLinks(proto::TilePlan& plan) {
  for (proto::TileStep& step : *plan.mutable_steps()) {
    if (step.cycles().collective() > 0) step.mutable_cycles()->clear_collective();
    if (step.traffic().to_chips() > 0) step.mutable_traffic()->clear_to_chips();
  }
}

proto::TilePlan PlanInOrder(const ir::Block& main, const ir::Module& module, const Machine& machine,
                            const config::Collectives& collectives) {
  Steps steps = ListSteps(main, module, module.replica_count * module.partition_count, machine);
  if (collectives.mock()) SpareLinks(steps.plan);
  DescribeChip(machine, steps.plan);
  SizeProgram(machine, steps);
  std::vector<Overlap> overlaps(steps.steps.size());
  std::ranges::transform(steps.steps, overlaps.begin(), &Step::overlap);

  proto::TilePlan plan = PlaceTensors(std::move(steps), machine);
  TimeRegions(overlaps, machine, plan);
  return plan;
}

bool HasArraysOffChip(const ir::Module& module) {
  return !std::ranges::all_of(module.parameter_memory_kinds, IsDeviceMemory) ||
         !std::ranges::all_of(module.result_memory_kinds, IsDeviceMemory);
}

}  // namespace

absl::StatusOr<proto::TilePlan> PlanTiles(const ir::Block& main, const ir::Module& module,
                                          std::span<const ir::Location> locations,
                                          const config::Chip& chip,
                                          const config::Options& options) {
  const config::Options full = config::WithDefaults(options);
  const config::Sim& sim = full.sim();
  if (sim.io_tiles() < 0 || sim.io_tiles() >= chip.tiles()) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "sim.io_tiles: %d is out of range; allowed: 0 to %d", sim.io_tiles(), chip.tiles() - 1));
  }
  const Machine machine(chip, sim);
  proto::TilePlan plan = PlanInOrder(main, module, machine, full.collectives());
  // Keeping arrays off the chip saves memory only if they visit it in turn.
  if (HasArraysOffChip(module)) {
    config::Schedule order = full.schedule();
    for (const auto scheduler : {config::Schedule::POST_ORDER, config::Schedule::LOOK_AHEAD}) {
      order.set_scheduler(scheduler);
      ir::Block reordered = ir::CloneBlock(main);
      memory::ReorderForStores(reordered, order);
      proto::TilePlan other = PlanInOrder(reordered, module, machine, full.collectives());
      if (other.memory().peak_tile_bytes() < plan.memory().peak_tile_bytes()) plan.Swap(&other);
    }
  }
  TILERUN_RETURN_IF_ERROR(CheckFit(module, locations, machine, plan));
  return plan;
}

void BindRegions(const ir::Block& main, proto::TilePlan& plan) {
  // Ops that share an origin are matched in order.
  std::map<std::pair<int, std::string_view>, std::deque<int>> ids;
  ir::Walk(main, [&](const ir::Op& op) {
    if (ir::IsLoopOrCase(op.opcode)) {
      ids[{OriginOf(&op), ir::Name(op.opcode)}].push_back(op.id);
    }
  });
  std::map<uint32_t, int> bound;  // By step.
  for (proto::TileRegion& region : *plan.mutable_regions()) {
    if (region.kind() == proto::TileRegion::MAIN) continue;
    const proto::TileStep& step = plan.steps(static_cast<int>(region.step()));
    const auto [entry, added] = bound.try_emplace(region.step(), -1);
    if (std::deque<int>& unbound = ids[{step.origin(), step.name()}]; added && !unbound.empty()) {
      entry->second = unbound.front();
      unbound.pop_front();
    }
    region.set_op_id(entry->second);
  }
}

}  // namespace tilerun::tiles
