#include "targets/cpu/codegen/running_fold.h"

#include <llvm/IR/MDBuilder.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/ir/queries.h"
#include "compiler/ir/threshold.h"
#include "compiler/ir/wide_combiner.h"
#include "targets/cpu/codegen/control_flow.h"
#include "targets/cpu/codegen/lanes.h"
#include "targets/cpu/machine.h"

namespace tilerun::codegen {

using llvm::IRBuilderBase;
using llvm::Value;

namespace {

constexpr ir::Threshold<int64_t> kLeastBlock(16);
// A longer sum has more blocks than steps in each, and recovers what it loses between them. That
// costs eight operations a block in place of one.
constexpr ir::Threshold<int64_t> kMostSumBlock(32, /*least=*/2);

bool IsSum(const Combiner& combiner) {
  return combiner.SoleOpcode() == ir::Opcode::kAdd && IsFloat(combiner.type);
}

int64_t BlockSteps(const Combiner& combiner, int64_t steps) {
  // The error of a product does not depend on its order.
  const bool gains = combiner.SoleOpcode() ? IsSum(combiner) : ir::Rounds(*combiner.region);
  if (!gains || steps <= 2 * kLeastBlock) return 0;
  const int64_t block = std::max<int64_t>(kLeastBlock, std::llround(std::sqrt(steps)));
  return IsSum(combiner) ? std::min<int64_t>(block, kMostSumBlock) : block;
}

}  // namespace

std::optional<ir::Opcode> Combiner::SoleOpcode() const {
  return region == nullptr ? opcode : ir::SoleBinaryOp(*region);
}

LlvmValues Combiner::Apply(IRBuilderBase& b, LlvmValues first, const LlvmValues& second) const {
  if (first.size() > 1 && (region == nullptr || region->arguments.size() == 2)) {
    for (size_t i = 0; i < first.size(); ++i) first[i] = Apply(b, {first[i]}, {second[i]})[0];
    return first;
  }
  first.append(second);
  if (region == nullptr) return {EmitScalarOp(b, {opcode, type, type}, first)};
  const int lanes = LaneCount(first[0]);
  const int native = HostMachine().vectors.bytes / ByteWidth(type);
  if (region->ops.size() == 1 || lanes <= native || lanes % native != 0)
    return EmitRegion(b, *region, first);

  // One register at a time: LLVM packs wider masks into bytes and back, which doubles the latency.
  std::vector<LlvmValues> pieces(second.size());
  for (int start = 0; start < lanes; start += native) {
    LlvmValues arguments;
    for (Value* whole : first)
      arguments.push_back(TakeLanes(b, whole, {{0, lanes}}, 0, start, native));
    const LlvmValues results = EmitRegion(b, *region, arguments);
    for (size_t i = 0; i < results.size(); ++i) pieces[i].push_back(results[i]);
  }
  LlvmValues results;
  for (const LlvmValues& piece : pieces) results.push_back(Concatenate(b, piece));
  return results;
}

Value* Combiner::Identity(IRBuilderBase& b) const {
  const std::optional<ir::Opcode> sole = SoleOpcode();
  return sole ? IdentityOf(b, *sole, type) : nullptr;
}

RunningFold::RunningFold(IRBuilderBase& b, Combiner combiner, const LlvmValues& start,
                         int64_t steps)
    : b_(b),
      combiner_(combiner),
      block_steps_(BlockSteps(combiner, steps)),
      compensates_(IsSum(combiner) && steps > kMostSumBlock * kMostSumBlock),
      empty_(start) {
  if (block_steps_ > 0) {
    earlier_ = NewSlots(start);
    steps_in_block_ = NewSlots({b.getInt64(0)})[0];
    if (IsSum(combiner))
      empty_.assign(start.size(), llvm::ConstantFP::getNegativeZero(start[0]->getType()));
  }
  recent_ = NewSlots(empty_);
}

void RunningFold::SetRecent(const LlvmValues& values) {
  Store(values, recent_);
  ++uncounted_steps_;
}

void RunningFold::EndTrip() {
  if (block_steps_ == 0 || uncounted_steps_ == 0) return;
  Value* steps =
      b_.CreateAdd(Load({steps_in_block_})[0], b_.getInt64(std::exchange(uncounted_steps_, 0)));
  b_.CreateStore(steps, steps_in_block_);
  llvm::BasicBlock* full = NewBlock(b_);
  llvm::BasicBlock* after = NewBlock(b_);
  b_.CreateCondBr(b_.CreateICmpUGE(steps, b_.getInt64(block_steps_)), full, after,
                  llvm::MDBuilder(b_.getContext()).createUnlikelyBranchWeights());
  b_.SetInsertPoint(full);
  EndBlock();
  b_.CreateStore(b_.getInt64(0), steps_in_block_);
  b_.CreateBr(after);
  b_.SetInsertPoint(after);
}

void RunningFold::EndBlock() {
  const LlvmValues earlier = Earlier();
  const LlvmValues recent = Recent();
  const LlvmValues total = combiner_.Apply(b_, earlier, recent);
  Store(total, earlier_);
  if (!compensates_) return Store(empty_, recent_);
  LlvmValues next;
  for (size_t i = 0; i < total.size(); ++i) {
    Value* lost = LostInSum(b_, earlier[i], recent[i], total[i]);
    // It is NaN beside an infinity, and a plain zero would take the sign from a total of -0.
    next.push_back(b_.CreateSelect(b_.CreateFCmpONE(lost, empty_[i]), lost, empty_[i]));
  }
  Store(next, recent_);
}

LlvmValues RunningFold::Total() const {
  return earlier_.empty() ? Recent() : combiner_.Apply(b_, Earlier(), Recent());
}

RunningFold::Slots RunningFold::NewSlots(const LlvmValues& values) {
  Slots slots;
  for (const Value* value : values) slots.push_back(NewSlot(b_, value->getType()));
  Store(values, slots);
  return slots;
}

LlvmValues RunningFold::Load(const Slots& slots) const {
  LlvmValues values;
  for (llvm::AllocaInst* slot : slots)
    values.push_back(b_.CreateLoad(slot->getAllocatedType(), slot));
  return values;
}

void RunningFold::Store(const LlvmValues& values, const Slots& slots) {
  for (size_t i = 0; i < slots.size(); ++i) b_.CreateStore(values[i], slots[i]);
}

}  // namespace tilerun::codegen
