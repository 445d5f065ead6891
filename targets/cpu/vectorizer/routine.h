#pragma once

#include <string>
#include <vector>

#include "compiler/ir/ir.h"
#include "compiler/loops/kernel.h"
#include "compiler/memory/plan.h"
#include "targets/cpu/vectorizer/vectorize.h"

namespace tilerun::vectorizer {

// The operand of an epilogue that is a product's result, which it takes in `parts` equal parts.
struct Sums {
  int operand = -1;
  int64_t parts = 0;
};

// All that one fusion op does. Most have one kernel, whose steps are the routine's. A fusion of
// fusions has a kernel for each, and each of its steps runs them all on one block of rows; what
// only they pass between them then needs memory for just that block.
struct Routine final : memory::Dispatch {
  struct Stage {
    Kernel kernel;
    std::vector<int> buffers;  // The routine's, for each of the kernel's.
  };

  // The fusion must outlive the routine.
  Routine(const ir::Op& fusion, const CpuMachine& machine, Usage usage, Sums sums = {});

  bool CanOverwrite(int operand, int result) const override;

  bool UsesLanes() const;

  std::string Describe() const;

  std::vector<Stage> stages;
  std::vector<Shape> buffers;  // The fusion's operands, its results, and then the inner ones.
  Sums sums;  // If it has any, a library calls it, and the step has that product's operands too.
  int input_count = 0;
  int passed_count = 0;  // Operands and results.
  int64_t step_count = 1;
  int64_t task_count = 1;
  double cycles = 0;
  double node_count = 0;
};

// Of a step that the CPU's chooser made. Null unless it has one.
inline const Routine* RoutineOf(const memory::Step& step) {
  return static_cast<const Routine*>(step.dispatch.get());
}

}  // namespace tilerun::vectorizer
