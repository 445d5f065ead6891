// Linear algebra on small real matrices, with one in each lane of a vector.
#pragma once

#include <array>
#include <cstdint>

#include "targets/cpu/library/matrix_routine.h"

namespace tilerun::library {

// Some neighbours in a batch. `first` is the first, and the counts are of one problem's elements.
struct ProblemsInLanes {
  MatrixProblem first;
  int64_t count = 0;
  std::array<int64_t, 4> operand_elements = {};
  std::array<int64_t, 4> result_elements = {};
  std::array<bool, 4> result_is_s32 = {};
};

struct LaneSolver {
  int64_t lanes = 0;
  // Returns a bit for each problem that it leaves to the routine's other solver, such as one that
  // is singular, not finite or near the ends of the range. A problem's results never depend on the
  // others.
  uint32_t (*solve)(const ProblemsInLanes&) = nullptr;
};

// `type` is f32 or f64, and the form is not kNone.
LaneSolver BestLaneSolver(LaneForm form, ElementType type);

}  // namespace tilerun::library
