#include "targets/cpu/codegen/routine_emitter.h"

#include "base/aligned_bytes.h"
#include "targets/cpu/codegen/control_flow.h"

namespace tilerun::codegen {

void EmitRoutine(llvm::IRBuilderBase& b, const vectorizer::Routine& routine,
                 llvm::ArrayRef<llvm::Value*> buffers, StepRange steps) {
  if (routine.stages.size() == 1) {
    EmitKernel(b, routine.stages[0].kernel, buffers, steps);
    return;
  }
  if (steps.begin == nullptr) steps = {b.getInt64(0), b.getInt64(routine.step_count)};
  EmitCountedLoop(b, steps.begin, steps.end, [&](llvm::Value* block) {
    // An inner buffer is placed so that its current block falls on the same stack slot every time.
    llvm::SmallVector<llvm::Value*, 16> pointers(buffers);
    for (const Shape& inner : std::span(routine.buffers).subspan(routine.passed_count)) {
      const int64_t bytes = inner.byte_size() / routine.step_count;
      llvm::AllocaInst* slot = NewSlot(b, llvm::ArrayType::get(b.getInt8Ty(), bytes));
      slot->setAlignment(llvm::Align(kAlignment));
      pointers.push_back(b.CreateGEP(b.getInt8Ty(), slot, b.CreateMul(block, b.getInt64(-bytes))));
    }
    for (const auto& [kernel, used] : routine.stages) {
      llvm::SmallVector<llvm::Value*, 8> own;
      for (const int buffer : used) own.push_back(pointers[buffer]);
      llvm::Value* count = b.getInt64(kernel.step_count / routine.step_count);
      llvm::Value* first = b.CreateMul(block, count);
      EmitKernel(b, kernel, own, {first, b.CreateAdd(first, count)});
    }
  });
}

}  // namespace tilerun::codegen
