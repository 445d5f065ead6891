#include "targets/cpu/codegen/loop_emitter.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <cstddef>

#include "compiler/ir/threshold.h"
#include "targets/cpu/codegen/abi.h"
#include "targets/cpu/codegen/control_flow.h"
#include "targets/cpu/codegen/conversions.h"
#include "targets/cpu/codegen/lanes.h"
#include "targets/cpu/codegen/routine_emitter.h"
#include "targets/cpu/machine.h"

namespace tilerun::codegen {
namespace {

using llvm::BasicBlock;
using llvm::Value;
using memory::BufferId;
using memory::Step;

// In the machine's instructions, of which one on a long vector makes several.
size_t LengthOf(const BasicBlock& block) {
  const size_t bits = size_t{8} * HostMachine().vectors.bytes;
  size_t length = 0;
  for (const llvm::Instruction& instruction : block)
    length += std::max<size_t>(instruction.getType()->getPrimitiveSizeInBits() / bits, 1);
  return length;
}

class LoopEmitter {
 public:
  LoopEmitter(llvm::IRBuilderBase& b, const LoopPlan& plan, Value* context)
      : b_(b), plan_(plan), context_(context) {}

  void Run() {
    FindBuffers();
    cancelled_ = Field(offsetof(LoopContext, cancelled));
    counters_ = Field(offsetof(LoopContext, counters));
    cancel_exit_ = Exit(LoopStatus::kCancelled);
    failure_exit_ = Exit(LoopStatus::kCalleeFailed);
    for (const BufferId id : plan_.locals) {
      if (plan_.reads.contains(id)) Copy(id, memory_.at(id), pointers_.at(id));
    }
    EmitStep(plan_.loop);
    for (const BufferId id : plan_.locals) {
      if (plan_.writes.contains(id)) Copy(id, pointers_.at(id), memory_.at(id));
    }
    b_.CreateBr(Exit(LoopStatus::kOk));
  }

 private:
  Value* Field(size_t offset) {
    return b_.CreateLoad(b_.getPtrTy(), b_.CreateConstGEP1_64(b_.getInt8Ty(), context_, offset));
  }

  BasicBlock* Exit(LoopStatus status) {
    BasicBlock* exit = NewBlock(b_);
    llvm::IRBuilder<>(exit).CreateRet(b_.getInt32(static_cast<int32_t>(status)));
    return exit;
  }

  void LeaveIf(Value* condition, BasicBlock* exit) {
    BasicBlock* next = NewBlock(b_);
    b_.CreateCondBr(condition, exit, next);
    b_.SetInsertPoint(next);
  }

  void LeaveIfCancelled() {
    llvm::LoadInst* cancelled = b_.CreateLoad(b_.getInt8Ty(), cancelled_);
    cancelled->setAtomic(llvm::AtomicOrdering::Monotonic);
    LeaveIf(b_.CreateIsNotNull(cancelled), cancel_exit_);
  }

  void FindBuffers() {
    Value* table = Field(offsetof(LoopContext, allocations));
    llvm::DenseMap<int, Value*> bases;
    for (const auto& [id, place] : plan_.places) {
      Value*& base = bases[place.allocation];
      if (base == nullptr) {
        base = b_.CreateLoad(b_.getPtrTy(),
                             b_.CreateConstGEP1_64(b_.getPtrTy(), table, place.allocation));
      }
      memory_[id] = b_.CreateConstGEP1_64(b_.getInt8Ty(), base, place.offset);
    }
    pointers_ = memory_;
    for (const BufferId id : plan_.locals) {
      const memory::Buffer& buffer = plan_.buffers[id];
      pointers_[id] = NewSlot(b_, llvm::ArrayType::get(MemoryType(b_, buffer.type),
                                                       buffer.size / ByteWidth(buffer.type)));
    }
  }

  // A local is copied as a vector or as scalars, whichever form its registers should have.
  void Copy(BufferId id, Value* from, Value* to) {
    const memory::Buffer& buffer = plan_.buffers[id];
    if (!plan_.locals.contains(id)) {
      b_.CreateMemCpy(to, {}, from, {}, buffer.size);
      return;
    }
    const auto count = static_cast<int>(buffer.size / ByteWidth(buffer.type));
    const int lanes =
        count <= vectorizer::kMaxScalarPoints && !plan_.in_lanes.contains(id) ? 1 : count;
    llvm::Type* type = WithLanes(MemoryType(b_, buffer.type), lanes);
    for (int i = 0; i < count / lanes; ++i) {
      Value* part =
          b_.CreateAlignedLoad(type, b_.CreateConstGEP1_64(type, from, i), AlignmentOf(type));
      b_.CreateAlignedStore(part, b_.CreateConstGEP1_64(type, to, i), AlignmentOf(type));
    }
  }

  void Count(int counter) {
    Value* slot = b_.CreateConstGEP1_64(b_.getInt64Ty(), counters_, counter);
    b_.CreateStore(b_.CreateAdd(b_.CreateLoad(b_.getInt64Ty(), slot), b_.getInt64(1)), slot);
  }

  void EmitSteps(const memory::Steps& steps) {
    // LLVM's time grows with the square of a block's length, and it cannot merge across a poll.
    constexpr ir::Threshold<size_t> kLongBlock(600, /*least=*/20);
    for (const Step& step : steps) {
      if (LengthOf(*b_.GetInsertBlock()) > kLongBlock) LeaveIfCancelled();
      EmitStep(step);
    }
  }

  // Steps come in the order of memory::Walk, as the plan's callees and counters do.
  void EmitStep(const Step& step) {
    if (next_callee_ < std::ssize(plan_.callees) && plan_.callees[next_callee_] == &step) {
      EmitCall(next_callee_++);
    } else if (step.kind == Step::Kind::kWhile) {
      EmitWhile(step);
    } else if (step.kind == Step::Kind::kCase) {
      EmitCase(step);
    } else if (step.kind == Step::Kind::kCopy) {
      const BufferId from = step.inputs[0];
      const BufferId to = step.outputs[0];
      Copy(plan_.locals.contains(to) ? to : from, pointers_.at(from), pointers_.at(to));
    } else {
      llvm::SmallVector<Value*, 8> buffers;
      for (const BufferId id : step.inputs) buffers.push_back(pointers_.at(id));
      for (const BufferId id : step.outputs) buffers.push_back(pointers_.at(id));
      const vectorizer::Routine& routine = *vectorizer::RoutineOf(step);
      const auto symbol = plan_.symbols.find(&step);
      if (symbol == plan_.symbols.end()) return EmitRoutine(b_, routine, buffers);
      CallKernel(symbol->second, buffers, routine.step_count);
    }
  }

  // It is a KernelFunction, which may be in another module.
  void CallKernel(const std::string& symbol, llvm::ArrayRef<Value*> buffers, int64_t steps) {
    llvm::Type* pointer = b_.getPtrTy();
    if (table_ == nullptr) {
      size_t most = 0;
      for (const Step* step : plan_.outlined)
        most = std::max(most, step->inputs.size() + step->outputs.size());
      table_ = NewSlot(b_, llvm::ArrayType::get(pointer, most));
    }
    for (size_t i = 0; i < buffers.size(); ++i)
      b_.CreateStore(buffers[i], b_.CreateConstGEP1_64(pointer, table_, i));
    const llvm::FunctionCallee kernel = b_.GetInsertBlock()->getModule()->getOrInsertFunction(
        symbol, b_.getVoidTy(), pointer, b_.getInt64Ty(), b_.getInt64Ty());
    b_.CreateCall(kernel, {table_, b_.getInt64(0), b_.getInt64(steps)});
  }

  void EmitCall(int callee) {
    auto* type = llvm::FunctionType::get(b_.getInt32Ty(), {b_.getPtrTy(), b_.getInt32Ty()}, false);
    Value* status =
        b_.CreateCall(type, Field(offsetof(LoopContext, call)), {context_, b_.getInt32(callee)});
    LeaveIf(b_.CreateIsNotNull(status), failure_exit_);
  }

  void EmitWhile(const Step& step) {
    const int counter = next_counter_++;
    BasicBlock* top = NewBlock(b_);
    BasicBlock* after = NewBlock(b_);
    b_.CreateBr(top);
    b_.SetInsertPoint(top);
    EmitSteps(step.regions[0]);
    LeaveIf(b_.CreateIsNull(b_.CreateLoad(b_.getInt8Ty(), pointers_.at(step.inputs[0]))), after);
    LeaveIfCancelled();
    Count(counter);
    EmitSteps(step.regions[1]);
    b_.CreateBr(top);
    b_.SetInsertPoint(after);
  }

  void EmitCase(const Step& step) {
    const int count = static_cast<int>(step.regions.size());
    const int first_counter = std::exchange(next_counter_, next_counter_ + count);
    BasicBlock* after = NewBlock(b_);
    BasicBlock* last = NewBlock(b_);
    llvm::SwitchInst* choice =
        b_.CreateSwitch(b_.CreateLoad(b_.getInt32Ty(), pointers_.at(step.inputs[0])), last);
    for (int branch = 0; branch < count; ++branch) {
      b_.SetInsertPoint(branch + 1 == count ? last : NewBlock(b_));
      if (branch + 1 < count) choice->addCase(b_.getInt32(branch), b_.GetInsertBlock());
      Count(first_counter + branch);
      EmitSteps(step.regions[branch]);
      b_.CreateBr(after);
    }
    b_.SetInsertPoint(after);
  }

  llvm::IRBuilderBase& b_;
  const LoopPlan& plan_;
  Value* context_;
  Value* cancelled_ = nullptr;
  Value* counters_ = nullptr;
  Value* table_ = nullptr;  // Of the buffers of the kernel that is called next.
  BasicBlock* cancel_exit_ = nullptr;
  BasicBlock* failure_exit_ = nullptr;
  llvm::DenseMap<BufferId, Value*> memory_;    // Where each buffer is outside the loop,
  llvm::DenseMap<BufferId, Value*> pointers_;  // and inside it.
  int next_callee_ = 0;
  int next_counter_ = 0;
};

}  // namespace

void EmitLoop(llvm::IRBuilderBase& b, const LoopPlan& plan, Value* context) {
  LoopEmitter(b, plan, context).Run();
}

}  // namespace tilerun::codegen
