#include "targets/cpu/target.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/log.h"
#include "base/packing.h"
#include "compiler/compiler.h"
#include "compiler/dumper.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/serialize.h"
#include "compiler/memory/make_plan.h"
#include "compiler/memory/order.h"
#include "compiler/memory/spread_arena.h"
#include "config/options.h"
#include "targets/cpu/engines.h"
#include "targets/cpu/pipeline.h"
#include "targets/cpu/step_chooser.h"
#include "targets/cpu/write_program.h"

namespace tilerun::cpu {
namespace {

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

// What PackEdges will take out of the IR.
proto::Program SignatureOf(const ir::Block& main) {
  const auto write = [](const ir::Values& values, auto& shapes) {
    if (std::ranges::none_of(values, [](const ir::Value* x) { return IsPacked(x->shape.type); }))
      return;
    for (const ir::Value* value : values) ir::WriteShape(value->shape, *shapes.Add());
  };
  proto::Program signature;
  write(ir::ArgumentsOf(main), *signature.mutable_parameter_shapes());
  write(main.results, *signature.mutable_result_shapes());
  return signature;
}

}  // namespace

// The plan points into the ops of `main`.
struct CpuTarget::Planned {
  ir::Block main;
  memory::Plan plan;
  compiler::Dumper dumper;
};

std::string CpuTarget::Identity(const ir::Module&, const config::Options& options) const {
  config::Options compiling = config::CompilingOptions(options);
  compiling.clear_sim();
  return machine_.Identity() + "\n" + compiling.SerializeAsString();
}

bool CpuTarget::IsQuickFor(const ir::Module& module, const config::Options& options) const {
  return options.engine() != config::JIT && IsTiny(module.main);
}

absl::StatusOr<proto::Program> CpuTarget::Lower(ir::Module module, const config::Options& options,
                                                std::span<const ir::Location>) const {
  TILERUN_RETURN_IF_ERROR(compiler::Partition(module, options));
  return LowerPartitioned(module, options, /*side_by_side=*/true);
}

absl::StatusOr<CpuTarget::Planned> CpuTarget::OptimizeAndPlan(
    ir::Block main, const ir::Module& module, const config::Options& options) const {
  compiler::Dumper dumper(options.dump_directory(), module.name);
  const auto dump = [&](std::string_view stage, const ir::Block& block) {
    return dumper.Write(stage, block);
  };
  TILERUN_RETURN_IF_ERROR(
      compiler::RunPasses(Passes(options, machine_, CountsTrips()), main, dump));
  ir::NumberOps(main);
  StepChooser chooser(main, options.engine(), machine_);
  memory::Plan plan = memory::MakePlan(main, module.donations, chooser);
  return Planned{std::move(main), std::move(plan), std::move(dumper)};
}

// The passes that save memory cannot foresee what fusion saves, so they must beat a plan without
// them.
absl::StatusOr<CpuTarget::Planned> CpuTarget::BestPlan(ir::Block main, const ir::Module& module,
                                                       config::Options options) const {
  if (!memory::IsAskedFor(options)) return OptimizeAndPlan(std::move(main), module, options);
  TILERUN_ASSIGN_OR_RETURN(Planned with, OptimizeAndPlan(ir::CloneBlock(main), module, options));
  options.clear_schedule();
  TILERUN_ASSIGN_OR_RETURN(Planned without, OptimizeAndPlan(std::move(main), module, options));
  return std::move(with.plan.arena_size < without.plan.arena_size ? with : without);
}

absl::StatusOr<proto::Program> CpuTarget::LowerPartitioned(ir::Module& module,
                                                           const config::Options& options,
                                                           bool side_by_side) const {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point began = Clock::now();
  TransposeIntoCallersLayouts(module);
  const proto::Program signature = SignatureOf(module.main);
  TILERUN_ASSIGN_OR_RETURN(Planned planned,
                           BestPlan(std::exchange(module.main, {}), module, options));
  if (side_by_side && !memory::IsAskedFor(options)) memory::SpreadArena(planned.plan);
  module.main = std::move(planned.main);

  const Clock::time_point code_began = Clock::now();
  TILERUN_ASSIGN_OR_RETURN(
      proto::Program program,
      WriteProgram(module, planned.plan, machine_, options.fast_math(), planned.dumper));
  program.MergeFrom(signature);
  program.set_is_host_work(
      !program.cost().has_side_effect() &&
      ir::IsHostWork(module.main, module.replica_count * module.partition_count));

  const auto ms = [](auto time) { return std::chrono::duration<double, std::milli>(time).count(); };
  Log(LogLevel::kInfo, "compiled %s: passes and planning %.2f ms, code %.2f ms", module.name,
      ms(code_began - began), ms(Clock::now() - code_began));
  return program;
}

}  // namespace tilerun::cpu
