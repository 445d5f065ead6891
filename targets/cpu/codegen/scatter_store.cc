#include "targets/cpu/codegen/scatter_store.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "targets/cpu/codegen/control_flow.h"
#include "targets/cpu/codegen/conversions.h"
#include "targets/cpu/codegen/scalar_lanes.h"

namespace tilerun::codegen {

using llvm::Value;

namespace {

// A pred has one bit in a register, and a byte in memory.
Value* AsStored(llvm::IRBuilderBase& b, Value* value, ElementType type) {
  return type == ElementType::kPred
             ? b.CreateZExt(value, value->getType()->getWithNewType(b.getInt8Ty()))
             : value;
}

Value* AsComputed(llvm::IRBuilderBase& b, Value* value, ElementType type) {
  return type == ElementType::kPred ? b.CreateIsNotNull(value) : value;
}

// The same store with the parts of complex numbers side by side, as lanes of their own.
ScatterStore WithPartsAsLanes(llvm::IRBuilderBase& b, ScatterStore store) {
  const int lanes = LaneCount(store.offset.layout);
  std::vector<int> interleaved;
  std::vector<int64_t> offsets;
  for (int i = 0; i < 2 * lanes; ++i) {
    interleaved.push_back(i % 2 * lanes + i / 2);
    offsets.push_back(store.offset.offsets[i / 2] + i % 2);
  }
  store.updates = {Shuffle(b, Concatenate(b, store.updates), interleaved)};
  store.offset.offsets = std::move(offsets);
  store.offset.layout.push_back({.variable = -1, .size = 2});
  return store;
}

// The same store with no condition. Where that fails, it goes to the stack, which keeps a select
// out of the chain of updates to one element.
ScatterStore WithChosenPlace(llvm::IRBuilderBase& b, ScatterStore store, int64_t first,
                             int64_t last) {
  llvm::Type* element = MemoryType(b, store.combiner.type);
  Value* dropped = NewSlot(b, llvm::ArrayType::get(element, last - first + 2));
  Value* start = b.CreateAdd(std::exchange(store.offset.base, nullptr), b.getInt64(first));
  store.buffer = b.CreateSelect(std::exchange(store.condition, nullptr),
                                b.CreateGEP(element, store.buffer, start), dropped);
  for (int64_t& offset : store.offset.offsets) offset -= first;
  return store;
}

}  // namespace

void ScatterStore::Emit(llvm::IRBuilderBase& b) const {
  constexpr int64_t kMostDroppedSpan = 256;
  if (const auto [first, last] = std::ranges::minmax(offset.offsets);
      condition != nullptr && LaneCount(condition) == 1 && offset.base != nullptr &&
      last - first < kMostDroppedSpan) {
    return WithChosenPlace(b, *this, first, last).Emit(b);
  }
  if (updates.size() == 2 && condition == nullptr &&
      (combiner.region == nullptr || combiner.region->arguments.size() == 2)) {
    return WithPartsAsLanes(b, *this).Emit(b);
  }
  const ElementType type = combiner.type;
  LlvmValues after = updates;
  if (combiner.region != nullptr) {
    llvm::Type* element = MemoryType(b, type);
    LlvmValues before = {AsComputed(b,
                                    updates.size() == 1
                                        ? offset.Load(b, element, buffer)
                                        : offset.LoadPart(b, element, buffer, /*is_second=*/false),
                                    type)};
    if (updates.size() == 2) {
      LaneIndex second = offset;
      second.AddScaled(b, LaneIndex::Constant({}, 1), 1);
      before.push_back(second.LoadPart(b, element, buffer, /*is_second=*/true));
    }
    after = combiner.Apply(b, before, updates);
  }
  after[0] = AsStored(b, after[0], type);
  const bool is_shared = condition != nullptr && LaneCount(condition) == 1;
  offset.Store(b, after, buffer, is_shared ? Spread(b, condition, {}, offset.layout) : condition);
}

void ScatterStore::EmitInOrder(llvm::IRBuilderBase& b) const {
  const ElementType type = combiner.type;
  llvm::Type* element = MemoryType(b, type);
  const int lanes = LaneCount(offset.layout);
  const auto part_count = static_cast<int>(updates.size());
  std::vector<ScalarLanes> parts;
  for (Value* part : updates) parts.emplace_back(b, AsStored(b, part, type));
  const auto update = [&](Value* lane, Value* place) {
    ScatterStore one = {
        .combiner = combiner, .buffer = place, .offset = LaneIndex::Constant({}, 0)};
    for (const ScalarLanes& part : parts)
      one.updates.push_back(AsComputed(b, part.At(b, lane), type));
    one.Emit(b);
  };

  llvm::BasicBlock* after = NewBlock(b);
  if (condition != nullptr) {
    llvm::BasicBlock* all_hold = NewBlock(b);
    llvm::BasicBlock* some_fail = NewBlock(b);
    b.CreateCondBr(LaneCount(condition) == 1 ? condition : b.CreateAndReduce(condition), all_hold,
                   some_fail);
    b.SetInsertPoint(some_fail);
    // Each lane drops its update in a place of its own, so that no two wait for each other.
    LaneIndex own = LaneIndex::Constant(offset.layout, 0);
    for (int lane = 0; lane < lanes; ++lane) own.offsets[lane] = int64_t{lane} * part_count;
    Value* dropped = NewSlot(b, WithLanes(element, lanes * part_count));
    const ScalarLanes places(
        b, b.CreateSelect(condition, b.CreateGEP(element, buffer, offset.ToValue(b, 64)),
                          b.CreateGEP(element, dropped, own.ToValue(b, 64))));
    EmitCountedLoop(b, b.getInt64(0), b.getInt64(lanes),
                    [&](Value* lane) { update(lane, places.At(b, lane)); });
    b.CreateBr(after);
    b.SetInsertPoint(all_hold);
  }
  const ScalarLanes offsets(b, offset.ToOffsets(b));
  for (int lane = 0; lane < lanes; ++lane) {
    update(b.getInt64(lane),
           b.CreateGEP(element, buffer, b.CreateZExt(offsets.At(b, lane), b.getInt64Ty())));
  }
  b.CreateBr(after);
  after->moveAfter(b.GetInsertBlock());
  b.SetInsertPoint(after);
}

void EmitSiftedLoop(llvm::IRBuilderBase& b, int64_t begin, int64_t end,
                    absl::FunctionRef<Value*(Value*)> runs, absl::FunctionRef<void(Value*)> body) {
  constexpr int64_t kAtOnce = 512;
  llvm::Type* integer = b.getInt64Ty();
  Value* list = NewSlot(b, llvm::ArrayType::get(integer, kAtOnce));
  Value* listed = NewSlot(b, integer);
  EmitCountedLoop(b, b.getInt64(0), b.getInt64(CeilDiv(end - begin, kAtOnce)), [&](Value* round) {
    Value* first = b.CreateAdd(b.CreateMul(round, b.getInt64(kAtOnce)), b.getInt64(begin));
    Value* last = b.CreateBinaryIntrinsic(llvm::Intrinsic::smin,
                                          b.CreateAdd(first, b.getInt64(kAtOnce)), b.getInt64(end));
    b.CreateStore(b.getInt64(0), listed);
    EmitCountedLoop(b, first, last, [&](Value* trip) {
      Value* step = b.CreateZExt(runs(trip), integer);
      Value* count = b.CreateLoad(integer, listed);
      b.CreateStore(trip, b.CreateGEP(integer, list, count));
      b.CreateStore(b.CreateAdd(count, step), listed);
    });
    EmitCountedLoop(b, b.getInt64(0), b.CreateLoad(integer, listed),
                    [&](Value* i) { body(b.CreateLoad(integer, b.CreateGEP(integer, list, i))); });
  });
}

}  // namespace tilerun::codegen
