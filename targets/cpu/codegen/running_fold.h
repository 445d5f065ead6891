// What a reduction or a scan has combined so far.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "targets/cpu/codegen/scalar_emitter.h"

namespace tilerun::codegen {

struct Combiner {
  const ir::Block* region = nullptr;
  ElementType type = ElementType::kF32;
  ir::Opcode opcode = ir::Opcode::kAdd;  // In place of a null region.

  std::optional<ir::Opcode> SoleOpcode() const;

  LlvmValues Apply(llvm::IRBuilderBase& b, LlvmValues first, const LlvmValues& second) const;
  // Null if it is not known.
  llvm::Value* Identity(llvm::IRBuilderBase& b) const;
};

// A long sum of floats goes in blocks, because a small term loses its digits beside a large total.
// Elements join the recent value, and at the end of a block that joins the earlier one.
class RunningFold {
 public:
  // Construct it before the loops, which make about `steps` steps.
  RunningFold(llvm::IRBuilderBase& b, Combiner combiner, const LlvmValues& start, int64_t steps);

  LlvmValues Recent() const { return Load(recent_); }
  // One step.
  void SetRecent(const LlvmValues& values);
  // Call it at the end of each loop's body. It may end a block.
  void EndTrip();

  // Empty unless it goes in blocks.
  LlvmValues Earlier() const { return Load(earlier_); }
  LlvmValues Total() const;

 private:
  using Slots = std::vector<llvm::AllocaInst*>;

  Slots NewSlots(const LlvmValues& values);
  LlvmValues Load(const Slots& slots) const;
  void Store(const LlvmValues& values, const Slots& slots);
  void EndBlock();

  llvm::IRBuilderBase& b_;
  Combiner combiner_;
  int64_t block_steps_;  // 0 if it does not go in blocks.
  bool compensates_;     // Whether what the end of a block loses starts the next.
  LlvmValues empty_;     // What the recent value is at the start.
  Slots recent_;
  Slots earlier_;
  llvm::AllocaInst* steps_in_block_ = nullptr;
  int64_t uncounted_steps_ = 0;  // Emitted since the last EndTrip.
};

}  // namespace tilerun::codegen
