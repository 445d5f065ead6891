#pragma once

#include "compiler/ir/ir.h"

namespace tilerun::ir {

inline constexpr double kFlopsPerTranscendental = 16;

inline double Elements(const Value* value) {
  return static_cast<double>(value->shape.element_count());
}

// The work of one run. A loop counts its trips, or one if they are unknown, and a case counts its
// dearest branch.
struct Cost {
  double flops = 0;
  double transcendentals = 0;
  double bytes_accessed = 0;
  bool has_unbounded_loop = false;

  void Add(const Cost& other, double times = 1);
};

Cost CostOf(const Op& op);
Cost CostOf(const Block& block);

}  // namespace tilerun::ir
