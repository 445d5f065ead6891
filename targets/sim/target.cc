#include "targets/sim/target.h"

#include <optional>
#include <string_view>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "compiler/compiler.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/queries.h"
#include "compiler/memory/order.h"
#include "compiler/passes/passes.h"
#include "compiler/spmd/partition.h"
#include "config/options.h"
#include "targets/sim/numerics/numerics.h"
#include "targets/sim/plan/combine.h"
#include "targets/sim/plan/plan_tiles.h"

namespace tilerun::sim {
namespace {

// The numeric options treat the ops of one call as one function, so it matters which share a place.
std::string DescribePlaces(const ir::Block& main) {
  std::string text;
  absl::flat_hash_map<std::tuple<std::string_view, int, int>, int64_t> numbers;
  ir::Walk(main, [&](const ir::Op& op) {
    if (op.location == nullptr) return;
    const auto& [file, line, column, scope, origin] = *op.location;
    absl::StrAppend(&text, numbers.try_emplace({file, line, column}, numbers.size()).first->second,
                    " ", column == 0 ? absl::CEscape(scope) : "", "\n");
  });
  return text;
}

// What tilesim runs when traps are on. The plan is made without the ops that this adds.
absl::StatusOr<ir::Block> PartitionForTraps(const ir::Module& module,
                                            const config::Options& options) {
  ir::Module copy = {.main = ir::CloneBlock(module.main),
                     .replica_count = module.replica_count,
                     .partition_count = module.partition_count,
                     .parameter_shardings = module.parameter_shardings,
                     .result_shardings = module.result_shardings};
  TILERUN_RETURN_IF_ERROR(spmd::Partition(copy, options, /*quiets_padding=*/true));
  return std::move(copy.main);
}

}  // namespace

std::vector<compiler::Pass> PlanningPasses(const config::Options& options) {
  const auto with_options = [&](auto pass) {
    return [pass, &options](ir::Block& main) { pass(main, options); };
  };
  const auto saving_memory = [&](const ir::Block&) { return memory::IsAskedFor(options); };
  // This copy of the program never runs, so its bits do not matter.
  const auto recompute = [&](ir::Block& main) {
    memory::Recompute(main, options, [](const ir::Op&) { return true; });
  };
  return {
      {"extract-sort-keys", passes::ExtractSortKeys},
      {"simplify", passes::Simplify},
      {"fold-constants", passes::FoldConstants},
      {"simplify-control-flow", passes::SimplifyControlFlow},
      {"find-scans", passes::FindScans},
      {"expand-select-and-scatter", passes::ExpandSelectAndScatter},
      {"simplify", passes::Simplify},
      {"merge-duplicates", passes::MergeDuplicates},
      {"combine", with_options(tiles::Combine)},
      {"hoist-invariants", passes::HoistInvariants},
      {"fold-constants", passes::FoldConstants},
      {"simplify-control-flow", passes::SimplifyControlFlow},
      {"count-trips", passes::CountTrips},
      {"reduce-after-loops", passes::ReduceAfterLoops},
      {"combine-collectives", with_options(passes::CombineCollectives)},
      {"remove-barriers", passes::RemoveBarriers},
      {"reorder", with_options(memory::Reorder), saving_memory},
      {"recompute", recompute, saving_memory},
  };
}

std::string SimTarget::Identity(const ir::Module& module, const config::Options& options) const {
  const std::string parts[] = {CpuTarget::Identity(module, options), chip_.SerializeAsString(),
                               config::CompilingOptions(options).sim().SerializeAsString(),
                               options.collectives().mock() ? "mock" : ""};
  std::string identity;
  for (const std::string& part : parts) absl::StrAppend(&identity, part.size(), " ", part);
  return numerics::IsAskedFor(options.sim()) ? identity + DescribePlaces(module.main) : identity;
}

absl::StatusOr<proto::Program> SimTarget::Lower(ir::Module module, const config::Options& options,
                                                std::span<const ir::Location> locations) const {
  std::optional<ir::Block> for_traps;
  if (module.partition_count > 1 && numerics::HasTraps(options.sim())) {
    TILERUN_ASSIGN_OR_RETURN(for_traps, PartitionForTraps(module, options));
  }
  TILERUN_RETURN_IF_ERROR(compiler::Partition(module, options));

  ir::Block modelled = ir::CloneBlock(module.main);
  TILERUN_RETURN_IF_ERROR(compiler::RunPasses(PlanningPasses(options), modelled));
  TILERUN_ASSIGN_OR_RETURN(proto::TilePlan plan,
                           tiles::PlanTiles(modelled, module, locations, chip_, options));

  config::Options for_values = options;
  if (numerics::IsAskedFor(options.sim())) {
    if (for_traps) module.main = *std::move(for_traps);
    numerics::Apply(module, options.sim(), chip_);
    for_values.set_fast_math(false);  // It would assume away the NaNs that the new ops look for.
  }
  TILERUN_ASSIGN_OR_RETURN(proto::Program program, LowerPartitioned(module, for_values));
  // Like the plan, this is on tilesim's clock, and so must not depend on the engine.
  program.set_is_host_work(!program.cost().has_side_effect() &&
                           ir::IsHostWork(modelled, module.replica_count * module.partition_count));
  tiles::BindRegions(module.main, plan);
  program.set_target_data(plan.SerializeAsString());
  return program;
}

}  // namespace tilerun::sim
