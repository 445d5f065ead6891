// Reductions and scans whose elements arrive several lanes at a time.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <cstdint>
#include <vector>

#include "targets/cpu/codegen/lanes.h"
#include "targets/cpu/codegen/running_fold.h"

namespace tilerun::codegen {

// What lanes hold in a fold: elements, or integers for preds and for the greatest or least float.
class LaneKeys {
 public:
  LaneKeys(llvm::IRBuilderBase& b, const Combiner& combiner);

  bool differ() const { return combiner_.type != element_type_; }
  const Combiner& combiner() const { return combiner_; }
  LlvmValues From(LlvmValues elements) const;
  LlvmValues ToElements(LlvmValues keys) const;

 private:
  llvm::Value* Offset(const llvm::Value* keys) const;

  llvm::IRBuilderBase& b_;
  ElementType element_type_;
  Combiner combiner_;
};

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

  RunningFold& FoldOf(const Layout& layout);
  LlvmValues FoldAxis(LlvmValues values, Layout& layout, size_t axis);

  llvm::IRBuilderBase& b_;
  Combiner combiner_;
  LaneKeys keys_;
  Layout outer_;
  LlvmValues unused_inits_;  // Empty if the lanes started from them.
  std::vector<Partial> partials_;
};

// A running fold. Construct it before its loop, which makes about `steps` steps.
class LaneScan {
 public:
  LaneScan(llvm::IRBuilderBase& b, const Combiner& combiner, const LlvmValues& inits,
           int64_t steps);

  // One step. Returns the running fold at each of `elements`, which lie along one variable's lanes,
  // if it has any.
  LlvmValues Advance(LlvmValues elements, const Layout& layout, loops::VariableId variable);
  void EndTrip() { running_.EndTrip(); }

 private:
  llvm::IRBuilderBase& b_;
  LaneKeys keys_;
  RunningFold running_;
};

}  // namespace tilerun::codegen
