#include "compiler/compiler.h"

#include <chrono>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/log.h"
#include "compiler/codegen/backend.h"
#include "compiler/dumper.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"
#include "compiler/numerics/numerics.h"
#include "compiler/pipeline.h"
#include "compiler/plan/engines.h"
#include "compiler/plan/make_plan.h"
#include "compiler/schedule/schedule.h"
#include "compiler/spmd/partition.h"
#include "compiler/tiles/plan_tiles.h"
#include "compiler/write_program.h"
#include "config/options.h"

namespace tilerun::compiler {
namespace {

// Far below the largest int64, so that passes and planners can add up sizes without a check.
constexpr double kMaxProgramBytes = 0x1p60;

absl::Status CheckSize(const ir::Module& module) {
  double bytes = 0;
  const auto add = [&](const auto& values) {
    for (const auto& value : values) bytes += static_cast<double>(value->shape.byte_size());
  };
  add(module.main.arguments);
  ir::Walk(module.main, [&](const ir::Op& op) {
    add(op.results);
    for (const ir::Block& region : op.regions) add(region.arguments);
  });
  if (bytes <= kMaxProgramBytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrFormat("the arrays of %s add up to %.0f bytes, and the limit is %.0f", module.name,
                      bytes, kMaxProgramBytes));
}

// The plan points into the ops of `main`.
struct Planned {
  ir::Block main;
  plan::Plan plan;
  Dumper dumper;
};

absl::StatusOr<Planned> OptimizeAndPlan(ir::Block main, const ir::Module& module,
                                        const config::Options& options) {
  Dumper dumper(options.dump_directory(), module.name);
  const auto dump = [&](std::string_view stage, const ir::Block& block) {
    return dumper.Write(stage, block);
  };
  TILERUN_RETURN_IF_ERROR(Optimize(main, options, dump));
  ir::NumberOps(main);
  plan::Plan plan =
      plan::MakePlan(main, module.donations, options.engine(), codegen::HostVectorUnit());
  return Planned{std::move(main), std::move(plan), std::move(dumper)};
}

// The passes that save memory cannot foresee what fusion saves, so they must beat a plan without
// them.
absl::StatusOr<Planned> BestPlan(ir::Block main, const ir::Module& module,
                                 config::Options options) {
  if (!schedule::IsAskedFor(options)) return OptimizeAndPlan(std::move(main), module, options);
  TILERUN_ASSIGN_OR_RETURN(Planned with, OptimizeAndPlan(ir::CloneBlock(main), module, options));
  options.clear_schedule();
  TILERUN_ASSIGN_OR_RETURN(Planned without, OptimizeAndPlan(std::move(main), module, options));
  return std::move(with.plan.arena_size < without.plan.arena_size ? with : without);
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

void TransposeIntoCallersLayouts(ir::Module& module) {
  if (module.parameter_orders.empty() && module.result_orders.empty()) return;
  ir::Block main;
  ir::Builder builder(main);
  ir::Values arguments;
  for (const auto& argument : module.main.arguments)
    arguments.push_back(main.AddArgument(argument->shape));
  for (const auto& [position, order] : module.parameter_orders) {
    ir::Value*& argument = arguments[position];
    argument->shape.dims = ir::Pick(argument->shape.dims, order);
    argument = builder.Transpose(argument, ir::InversePermutation(order));
  }
  main.results = builder.Inline(module.main, arguments);
  for (const auto& [position, order] : module.result_orders) {
    main.results[position] = builder.Transpose(main.results[position], order);
  }
  module.main = std::move(main);
}

absl::StatusOr<CompiledProgram> CompileOrThrow(ir::Module& module, config::Options options,
                                               const config::Chip* chip) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point began = Clock::now();
  module.donations.resize(module.main.arguments.size());
  CompiledProgram compiled = {.name = module.name, .locations = MarkOrigins(module.main)};
  std::optional<ir::Block> for_traps;
  if (chip != nullptr && module.partition_count > 1 && numerics::HasTraps(options.sim())) {
    TILERUN_ASSIGN_OR_RETURN(for_traps, PartitionForTraps(module, options));
  }
  TILERUN_RETURN_IF_ERROR(spmd::Partition(module, options));
  TILERUN_RETURN_IF_ERROR(CheckSize(module));

  ir::Block modelled;
  proto::TilePlan tile_plan;
  if (chip != nullptr) {
    modelled = ir::CloneBlock(module.main);
    TILERUN_RETURN_IF_ERROR(OptimizeForPlanning(modelled, options));
    TILERUN_ASSIGN_OR_RETURN(
        tile_plan, tiles::PlanTiles(modelled, module, compiled.locations, *chip, options));
    if (numerics::IsAskedFor(options.sim())) {
      if (for_traps) module.main = *std::move(for_traps);
      numerics::Apply(module, options.sim(), *chip);
      options.set_fast_math(false);  // It would assume away the NaNs that the new ops look for.
    }
  }

  TransposeIntoCallersLayouts(module);
  TILERUN_ASSIGN_OR_RETURN(Planned planned,
                           BestPlan(std::exchange(module.main, {}), module, options));
  module.main = std::move(planned.main);
  const Clock::time_point code_began = Clock::now();

  proto::Program& program = compiled.program;
  TILERUN_ASSIGN_OR_RETURN(program,
                           WriteProgram(module, planned.plan, options.fast_math(), planned.dumper));
  // Like the tile plan, this is on tilesim's clock, and so must not depend on the engine.
  program.set_is_host_work(!program.cost().has_side_effect() &&
                           plan::IsHostWork(chip != nullptr ? modelled : module.main,
                                            module.replica_count * module.partition_count));
  if (chip != nullptr) {
    tiles::BindRegions(module.main, tile_plan);
    program.set_tile_plan(tile_plan.SerializeAsString());
  }

  const auto ms = [](auto time) { return std::chrono::duration<double, std::milli>(time).count(); };
  Log(LogLevel::kInfo, "compiled %s: passes and planning %.2f ms, code %.2f ms", module.name,
      ms(code_began - began), ms(Clock::now() - code_began));
  return compiled;
}

}  // namespace

std::vector<ir::Location> MarkOrigins(const ir::Block& main) {
  std::vector<ir::Location> locations;
  for (ir::Op* op : ir::NumberOps(main)) {
    // The simulator knows loops and branches by their origins.
    if (op->location != nullptr || ir::IsLoopOrCase(op->opcode)) {
      auto marked =
          std::make_shared<ir::SourceLocation>(op->location ? *op->location : ir::SourceLocation());
      marked->origin = op->id;
      op->location = std::move(marked);
    }
    locations.push_back(op->location);
  }
  return locations;
}

absl::StatusOr<CompiledProgram> Compile(ir::Module module, const config::Options& options,
                                        const config::Chip* chip) {
  return CatchAll([&] { return CompileOrThrow(module, config::WithDefaults(options), chip); });
}

}  // namespace tilerun::compiler
