#include "targets/sim/device/trace_compile.h"

#include <atomic>
#include <utility>

#include "targets/sim/device/simulator.h"

namespace tilerun::sim {
namespace {

std::atomic<void (*)()> refusal_listener = nullptr;

}  // namespace

void SetRefusalListener(void (*listener)()) { refusal_listener = listener; }

absl::StatusOr<compiler::CompiledProgram> TraceCompile(
    const Executor& executor, const ir::Module& module,
    absl::FunctionRef<absl::StatusOr<compiler::CompiledProgram>()> compile) {
  Simulator* const simulator = Simulator::Of(executor);
  if (simulator == nullptr || !simulator->timeline().tracing()) return compile();

  // A refusal has no side table of its own.
  std::vector<ir::Location> locations;
  ir::Walk(module.main, [&](const ir::Op& op) { locations.push_back(op.location); });
  const auto unplanned = std::make_shared<const ProgramFacts>(module.name);
  simulator->timeline().Add({.kind = TraceEvent::Kind::kCompileBegin, .program = unplanned});

  absl::StatusOr<compiler::CompiledProgram> compiled = compile();
  TraceEvent end = {.kind = TraceEvent::Kind::kCompileEnd, .program = unplanned};
  if (compiled.ok()) {
    end.program = ProgramFacts::Of(*compiled).value_or(unplanned);
  } else {
    end.error = compiled.status().ToString(absl::StatusToStringMode::kWithNoExtraData);
    if (std::optional<proto::TilePlan> plan = tiles::AttachedPlan(compiled.status())) {
      end.program = std::make_shared<const ProgramFacts>(
          unplanned->name, [&](proto::TilePlan& own) { own = *plan; }, std::move(locations));
    }
  }
  const bool refused = !end.program->plan.refusal().empty();
  simulator->timeline().Add(std::move(end));
  if (void (*const listener)() = refusal_listener; refused && listener != nullptr) listener();
  return compiled;
}

}  // namespace tilerun::sim
