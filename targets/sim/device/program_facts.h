#pragma once

#include <google/protobuf/arena.h>

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/compiler.h"
#include "targets/sim/plan/tally.h"

namespace tilerun::sim {

// What the simulator and its trace know of a program. It may outlive the executable.
struct ProgramFacts {
  // A program that was not compiled for a chip gets a plan with its memory and no steps.
  static absl::StatusOr<std::shared_ptr<const ProgramFacts>> Of(
      const compiler::CompiledProgram& compiled);

  // Of a program that has no plan yet, and so no id.
  explicit ProgramFacts(std::string name) : name(std::move(name)) {}
  ProgramFacts(std::string name, absl::FunctionRef<void(proto::TilePlan&)> fill_plan,
               std::vector<ir::Location> locations);

  bool has_steps() const { return !plan.regions().empty(); }

  std::string name;
  google::protobuf::Arena arena;  // Without one, protobuf leaks when an allocation fails.
  proto::TilePlan& plan = *proto::TilePlan::default_instance().New(&arena);
  std::vector<ir::Location> locations;  // By origin. Some may be null.

  std::string id;  // Follows from the name, plan and locations.
  // Of every run, or null if that depends on its trips and branches.
  std::shared_ptr<const tiles::Tally> fixed_tally;
};

}  // namespace tilerun::sim
