// The store of a scatter, which reads what it replaces, and whose lanes may collide.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "absl/functional/function_ref.h"
#include "targets/cpu/codegen/lane_index.h"
#include "targets/cpu/codegen/running_fold.h"

namespace tilerun::codegen {

struct ScatterStore {
  // All at once. No two lanes may have one offset.
  void Emit(llvm::IRBuilderBase& b) const;
  // One lane after another.
  void EmitInOrder(llvm::IRBuilderBase& b) const;

  Combiner combiner;  // Without a region, the updates overwrite.
  llvm::Value* buffer = nullptr;
  LaneIndex offset;
  LlvmValues updates;                // One for each part, in the layout of the offset.
  llvm::Value* condition = nullptr;  // Likewise, or one for all. Null always holds.
};

// for (i = begin; i < end; ++i) if (runs(i)) body(i), on i64. It first lists the trips that run,
// some hundreds at a time, so that no branch depends on `runs`.
void EmitSiftedLoop(llvm::IRBuilderBase& b, int64_t begin, int64_t end,
                    absl::FunctionRef<llvm::Value*(llvm::Value*)> runs,
                    absl::FunctionRef<void(llvm::Value*)> body);

}  // namespace tilerun::codegen
