#pragma once

#include <memory>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/memory/plan.h"
#include "config/options.pb.h"
#include "targets/cpu/machine.h"
#include "targets/cpu/vectorizer/routine.h"

namespace tilerun::cpu {

// Picks the engine for each op of one program, and lowers its fusions.
class StepChooser final : public memory::StepChooser {
 public:
  StepChooser(const ir::Block& main, config::Engine engine, const CpuMachine& machine);

  memory::Step Choose(const ir::Op& op, const ir::Op* loop) override;

 private:
  int64_t ScalarPointsIn(const ir::Op* loop);

  config::Engine engine_;
  CpuMachine machine_;
  double spare_evaluated_ops_;
  absl::flat_hash_map<const ir::Op*, int64_t> scalar_points_;  // By loop.
  // By a fusion's serialized region, whether it is in a loop, its scalar points and its sums.
  absl::flat_hash_map<std::tuple<std::string, bool, int64_t, int, int64_t>,
                      std::shared_ptr<const vectorizer::Routine>>
      routines_;
};

}  // namespace tilerun::cpu
