#pragma once

#include <llvm/IR/IRBuilder.h>

#include <vector>

#include "compiler/loops/index.h"
#include "targets/cpu/codegen/lanes.h"

namespace tilerun::codegen {

// An integer for each lane: base + offsets[lane] + varying[lane]. As long as `varying` is absent,
// memory can be read and written in whole pieces.
struct LaneIndex {
  Layout layout;
  llvm::Value* base = nullptr;  // An i64, or null for 0.
  int64_t base_multiple = 0;    // `base` is a multiple of this.
  std::vector<int64_t> offsets;
  llvm::Value* varying = nullptr;  // A vector of i64, or null for 0.
  loops::Range range;

  static LaneIndex Constant(Layout layout, int64_t value);
  // From an i64 for each lane.
  static LaneIndex Computed(Layout layout, llvm::Value* value, loops::Range range);

  // `other` has no axis that this lacks.
  void AddScaled(llvm::IRBuilderBase& b, const LaneIndex& other, int64_t scale);

  // One integer of this width for each lane.
  llvm::Value* ToValue(llvm::IRBuilderBase& b, int bits) const;
  // The same in 32 bits if that holds any offset in a buffer, which is never negative, else in 64.
  llvm::Value* ToOffsets(llvm::IRBuilderBase& b) const;

  // These mean what the kernel nodes of the same names do.
  LaneIndex Quotient(llvm::IRBuilderBase& b, int64_t divisor) const;
  LaneIndex Remainder(llvm::IRBuilderBase& b, int64_t divisor) const;
  LaneIndex Clamp(llvm::IRBuilderBase& b, int64_t limit) const;
  llvm::Value* InRange(llvm::IRBuilderBase& b, int64_t limit) const;

  llvm::Value* Load(llvm::IRBuilderBase& b, llvm::Type* element, llvm::Value* buffer) const;
  // The index is that of one part of each pair.
  llvm::Value* LoadPart(llvm::IRBuilderBase& b, llvm::Type* element, llvm::Value* buffer,
                        bool is_second) const;
  // Each part goes just after the one before. A null condition always holds.
  void Store(llvm::IRBuilderBase& b, std::span<llvm::Value* const> parts, llvm::Value* buffer,
             llvm::Value* condition) const;
};

}  // namespace tilerun::codegen
