// What a compiled function tells its user: as_text(), memory_analysis() and cost_analysis().

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_format.h"
#include "compiler/frontend/hlo/hlo_outline.h"
#include "compiler/ir/printer.h"
#include "plugin/pjrt/bind.h"
#include "plugin/pjrt/executable.h"
#include "targets/sim/plan/tally.h"

namespace tilerun::pjrt {
namespace {

std::string OutlineOf(const Program& program, std::string_view text) {
  const Executable& executable = *program.executable;
  return hlo::WriteOutline({.name = executable.name(),
                            .text = text,
                            .replica_count = executable.program().replica_count(),
                            .partition_count = executable.program().partition_count(),
                            .parameters = executable.parameter_shapes(),
                            .results = executable.result_shapes(),
                            .parameter_shardings = program.parameters.shardings,
                            .result_shardings = program.results.shardings});
}

// Called once for the size and again for the text, which is too large to keep for every program.
// JAX shows the text as it is. torch_xla, which sends HLO, parses it for shapes and shardings.
absl::Status OptimizedProgram(PJRT_Executable_OptimizedProgram_Args& args) {
  const Program& program = *args.executable->program;
  std::string text = ir::Print(program.executable->ir(), program.executable->name());
  const bool wants_hlo = program.recipe.format == "hlo";
  if (wants_hlo) text = OutlineOf(program, text);
  PJRT_Program& out = *args.program;
  Lend(wants_hlo ? "hlo_with_config" : "mlir", out.format, out.format_size);
  if (out.code != nullptr) {
    if (out.code_size < text.size()) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "the program's text needs %d bytes, but was given %d", text.size(), out.code_size));
    }
    std::ranges::copy(text, out.code);
  }
  out.code_size = text.size();
  return absl::OkStatus();
}

// Only a program for tilesim has one.
std::optional<proto::TilePlan> TilePlanOf(const proto::Program& program) {
  proto::TilePlan plan;
  if (program.target_data().empty() || !plan.ParseFromString(program.target_data()))
    return std::nullopt;
  return plan;
}

int64_t CodeBytes(const proto::Program& program) {
  if (const auto tile_plan = TilePlanOf(program)) return tile_plan->code_bytes();
  int64_t bytes = 0;
  for (const std::string& object : program.objects()) bytes += std::ssize(object);
  return bytes;
}

int64_t BytesOfKind(const proto::Program& program, proto::Allocation::Kind kind) {
  int64_t bytes = 0;
  for (const proto::Allocation& allocation : program.allocations()) {
    if (allocation.kind() == kind) bytes += allocation.size();
  }
  return bytes;
}

void CompiledMemoryStats(PJRT_Executable_GetCompiledMemoryStats_Args& args) {
  const Program& program = *args.executable->program;
  const proto::Program& plan = program.executable->program();
  PJRT_Executable_GetCompiledMemoryStats_Args stats = {args.struct_size, args.extension_start,
                                                       args.executable};
  stats.generated_code_size_in_bytes = CodeBytes(plan);
  stats.temp_size_in_bytes = BytesOfKind(plan, proto::Allocation::TEMPORARY);

  for (int i = 0; i < std::ssize(program.parameters.residencies); ++i) {
    const bool on_host = program.parameters.residencies[i] == Residency::kHost;
    (on_host ? stats.host_argument_size_in_bytes : stats.argument_size_in_bytes) +=
        plan.allocations(i).size();
  }
  std::set<uint32_t> reused;
  for (int i = 0; i < plan.result_allocations_size(); ++i) {
    const uint32_t index = plan.result_allocations(i);
    const proto::Allocation& allocation = plan.allocations(static_cast<int>(index));
    const bool on_host = program.results.residencies[i] == Residency::kHost;
    (on_host ? stats.host_output_size_in_bytes : stats.output_size_in_bytes) += allocation.size();
    if (allocation.donated() && reused.insert(index).second &&
        program.parameters.residencies[index] == program.results.residencies[i]) {
      (on_host ? stats.host_alias_size_in_bytes : stats.alias_size_in_bytes) += allocation.size();
    }
  }

  if (const auto tile_plan = TilePlanOf(plan)) {
    stats.peak_memory_in_bytes = tile_plan->memory().peak_bytes();
    stats.temp_size_in_bytes =
        std::max<int64_t>(stats.peak_memory_in_bytes - stats.argument_size_in_bytes -
                              stats.output_size_in_bytes + stats.alias_size_in_bytes,
                          0);
  } else {
    // A run holds every allocation from its start to its end.
    for (const proto::Allocation& allocation : plan.allocations()) {
      stats.peak_memory_in_bytes += allocation.size();
    }
  }
  stats.total_allocation_bytes = stats.peak_memory_in_bytes;
  stats.total_size_in_bytes = stats.peak_memory_in_bytes;
  // An older client knows of fewer figures.
  std::memcpy(&args, &stats, std::min(args.struct_size, sizeof(stats)));
}

PJRT_NamedValue Figure(std::string_view name, double value) {
  return {.struct_size = PJRT_NamedValue_STRUCT_SIZE,
          .name = name.data(),
          .name_size = name.size(),
          .type = PJRT_NamedValue_kFloat,
          .float_value = static_cast<float>(value),
          .value_size = 1};
}

PJRT_NamedValue WholeFigure(std::string_view name, int64_t value) {
  PJRT_NamedValue figure = Figure(name, 0);
  figure.type = PJRT_NamedValue_kInt64;
  figure.int64_value = value;
  return figure;
}

// A line for each.
std::string DescribeAssumptions(const proto::TilePlan& plan, const ir::Block& main) {
  if (plan.assumptions().empty()) return "";
  std::map<int, std::string> places;
  ir::Walk(main, [&](const ir::Op& op) {
    if (op.location == nullptr || op.location->file.empty()) return;
    places.try_emplace(op.location->origin,
                       absl::StrFormat(" at %s:%d", op.location->file, op.location->line));
  });
  std::string text;
  for (const proto::TilePlan::Assumption& assumption : plan.assumptions()) {
    const proto::TileStep& step = plan.steps(static_cast<int>(assumption.step()));
    text += absl::StrFormat("%s%s: %s\n", step.name(), places[step.origin()], assumption.text());
  }
  return text;
}

// What tilerun.estimate reads.
void DescribeTilePlan(const proto::TilePlan& plan, Program& program) {
  const tiles::Tally tally = tiles::TallyRun(plan);
  const std::pair<std::string_view, int64_t> figures[] = {
      {"cycles", tiles::Total(tally.cycles)},
      {"cycles sync", tally.cycles.sync()},
      {"cycles exchange", tally.cycles.exchange()},
      {"cycles compute", tally.cycles.compute()},
      {"cycles host", tally.cycles.host()},
      {"cycles remote", tally.cycles.remote()},
      {"cycles collective", tally.cycles.collective()},
      {"clock hz", plan.clock_hz()},
      {"peak bytes", plan.memory().peak_bytes()},
      {"peak tile bytes", plan.memory().peak_tile_bytes()},
      {"collective bytes", tally.traffic.to_chips()}};
  for (const auto& [name, value] : figures) program.cost.push_back(WholeFigure(name, value));

  program.assumptions = DescribeAssumptions(plan, program.executable->ir());
  if (program.assumptions.empty()) return;
  PJRT_NamedValue& text = program.cost.emplace_back(Figure("assumptions", 0));
  text.type = PJRT_NamedValue_kString;
  Lend(program.assumptions, text.string_value, text.value_size);
}

}  // namespace

void DescribeCost(Program& program) {
  const proto::Program& compiled = program.executable->program();
  const proto::Cost& cost = compiled.cost();
  program.cost = {Figure("flops", cost.flops()), Figure("transcendentals", cost.transcendentals()),
                  Figure("bytes accessed", cost.bytes_accessed())};
  if (const auto tile_plan = TilePlanOf(compiled)) DescribeTilePlan(*tile_plan, program);
}

void BindAnalyses(PJRT_Api& api) {
  Bind<OptimizedProgram>(api.PJRT_Executable_OptimizedProgram);
  Bind<CompiledMemoryStats>(api.PJRT_Executable_GetCompiledMemoryStats);
  Bind(api.PJRT_Executable_SizeOfGeneratedCodeInBytes, [](auto& args) {
    args.size_in_bytes = CodeBytes(args.executable->program->executable->program());
  });
  Bind(api.PJRT_Executable_GetCostAnalysis, [](auto& args) {
    LendAll(args.executable->program->cost, args.properties, args.num_properties);
  });
}

}  // namespace tilerun::pjrt
