#include "targets/sim/device/program_facts.h"

#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace tilerun::sim {

absl::StatusOr<std::shared_ptr<const ProgramFacts>> ProgramFacts::Of(
    const compiler::CompiledProgram& compiled) {
  const proto::Program& program = compiled.program;
  bool is_readable = true;
  const auto read_plan = [&](proto::TilePlan& plan) {
    if (program.target_data().empty()) {
      int64_t bytes = 0;
      for (const proto::Allocation& allocation : program.allocations()) bytes += allocation.size();
      plan.mutable_memory()->set_peak_bytes(bytes);
      return;
    }
    is_readable =
        plan.ParseFromString(program.target_data()) && plan.version() == tiles::kTilePlanVersion;
    if (!is_readable) plan.Clear();
  };
  auto facts = std::make_shared<const ProgramFacts>(compiled.name, read_plan, compiled.locations);
  if (is_readable) return facts;
  return absl::FailedPreconditionError(
      absl::StrFormat("its tile plan is not in format %d", tiles::kTilePlanVersion));
}

ProgramFacts::ProgramFacts(std::string name, absl::FunctionRef<void(proto::TilePlan&)> fill_plan,
                           std::vector<ir::Location> locations)
    : name(std::move(name)), locations(std::move(locations)) {
  fill_plan(plan);
  std::string identity = this->name + plan.SerializeAsString();
  for (const ir::Location& location : this->locations) {
    if (location == nullptr || location->file.empty()) continue;
    absl::StrAppend(&identity, location->file, location->line);
  }
  id = absl::StrCat(absl::Hex(std::hash<std::string>()(identity), absl::kZeroPad16));
  if (!tiles::NeedsCounts(plan)) {
    fixed_tally = std::make_shared<const tiles::Tally>(tiles::TallyRun(plan));
  }
}

}  // namespace tilerun::sim
