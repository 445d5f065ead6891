#pragma once

#include <span>
#include <string>

#include "compiler/target.h"
#include "targets/cpu/machine.h"

namespace tilerun::cpu {

// Compiles for the CPU. The other targets leave it the values that they do not compute themselves.
class CpuTarget : public compiler::Target {
 public:
  explicit CpuTarget(const CpuMachine& machine = HostMachine()) : machine_(machine) {}

  std::string Identity(const ir::Module& module, const config::Options& options) const override;
  bool IsQuickFor(const ir::Module& module, const config::Options& options) const override;
  absl::StatusOr<proto::Program> Lower(ir::Module module, const config::Options& options,
                                       std::span<const ir::Location> locations) const override;

 protected:
  // Lowers a partitioned module, and leaves in it the IR that the program holds. The arena
  // may grow if thunks will run `side_by_side`.
  absl::StatusOr<proto::Program> LowerPartitioned(ir::Module& module,
                                                  const config::Options& options,
                                                  bool side_by_side = false) const;

  // Whether a run must count the trips and branches of all the program's own loops and cases.
  virtual bool CountsTrips() const { return false; }

 private:
  struct Planned;

  absl::StatusOr<Planned> OptimizeAndPlan(ir::Block main, const ir::Module& module,
                                          const config::Options& options) const;
  absl::StatusOr<Planned> BestPlan(ir::Block main, const ir::Module& module,
                                   config::Options options) const;

  CpuMachine machine_;
};

}  // namespace tilerun::cpu
