#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "compiler/pipeline.h"
#include "config/chip.pb.h"
#include "targets/cpu/target.h"

namespace tilerun::sim {

// Plans a program for a chip, and refuses one that does not fit. The CPU computes its values.
class SimTarget final : public cpu::CpuTarget {
 public:
  explicit SimTarget(config::Chip chip) : chip_(std::move(chip)) {}

  std::string Identity(const ir::Module& module, const config::Options& options) const override;
  absl::StatusOr<proto::Program> Lower(ir::Module module, const config::Options& options,
                                       std::span<const ir::Location> locations) const override;

 private:
  bool CountsTrips() const override { return true; }

  config::Chip chip_;
};

// Only what any compiler would do. The plan is made from the result, so neither an engine nor
// tuning for the CPU moves an estimate. `options` must outlive the passes.
std::vector<compiler::Pass> PlanningPasses(const config::Options& options);

}  // namespace tilerun::sim
