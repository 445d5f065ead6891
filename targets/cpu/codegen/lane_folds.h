// Reductions and scans whose elements arrive several lanes at a time.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <cstdint>
#include <vector>

#include "targets/cpu/codegen/lanes.h"
#include "targets/cpu/codegen/running_fold.h"

namespace tilerun::codegen {

// Keeps a partial result in each lane, and folds the lanes at the end. Construct it before the
// loops, call Accumulate inside them, and Finish after them.
class LaneReduction {
 public:
  // `inits` and the results have the layout `outer`; elements have one of `element_layouts`, and
  // come about `steps` times.
  LaneReduction(llvm::IRBuilderBase& b, Combiner combiner, LlvmValues inits, Layout outer,
                const std::vector<Layout>& element_layouts, int64_t steps);

  void Accumulate(const LlvmValues& elements, const Layout& layout);
  // For sums of f32 or f64, with two factors for each. The products need not round.
  void AddProducts(const LlvmValues& factors, const Layout& layout);
  // As RunningFold's.
  void EndTrip();
  LlvmValues Finish();

 private:
  struct Partial {
    Layout layout;
    RunningFold fold;
  };

  bool uses_keys() const { return lane_combiner_.type != combiner_.type; }
  llvm::Value* KeyOffset(const llvm::Value* keys) const;
  LlvmValues ToLanes(LlvmValues elements);
  LlvmValues FromLanes(LlvmValues values);
  RunningFold& FoldOf(const Layout& layout);
  LlvmValues FoldAxis(LlvmValues values, Layout& layout, size_t axis);

  llvm::IRBuilderBase& b_;
  Combiner combiner_;
  // Of what the lanes hold: elements, or integers for preds and for the greatest or least float.
  Combiner lane_combiner_;
  Layout outer_;
  LlvmValues unused_inits_;  // Empty if the lanes started from them.
  std::vector<Partial> partials_;
};

// Returns the running fold of `elements` along one variable's lanes, if it has any. It goes on from
// `running`, and makes one step of that.
LlvmValues ScanLanes(llvm::IRBuilderBase& b, Combiner combiner, LlvmValues elements,
                     const Layout& layout, loops::VariableId variable, RunningFold& running);

}  // namespace tilerun::codegen
