#pragma once

#include <llvm/IR/IRBuilder.h>

#include "absl/functional/function_ref.h"

namespace tilerun::codegen {

// A new block at the end of the function that `b` is building.
inline llvm::BasicBlock* NewBlock(llvm::IRBuilderBase& b) {
  return llvm::BasicBlock::Create(b.getContext(), "", b.GetInsertBlock()->getParent());
}

// A stack slot in the entry block, from where LLVM can move it into registers.
inline llvm::AllocaInst* NewSlot(llvm::IRBuilderBase& b, llvm::Type* type) {
  llvm::BasicBlock& entry = b.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

// for (i = begin; i < end; ++i) body(i), on i64.
inline void EmitCountedLoop(llvm::IRBuilderBase& b, llvm::Value* begin, llvm::Value* end,
                            absl::FunctionRef<void(llvm::Value*)> body) {
  llvm::BasicBlock* before = b.GetInsertBlock();
  llvm::BasicBlock* top = NewBlock(b);
  llvm::BasicBlock* after = NewBlock(b);
  if (llvm::Value* enters = b.CreateICmpSLT(begin, end); enters == b.getTrue()) {
    b.CreateBr(top);
  } else {
    b.CreateCondBr(enters, top, after);
  }
  b.SetInsertPoint(top);
  llvm::PHINode* counter = b.CreatePHI(b.getInt64Ty(), 2);
  counter->addIncoming(begin, before);
  body(counter);
  llvm::Value* next = b.CreateNSWAdd(counter, b.getInt64(1));
  counter->addIncoming(next, b.GetInsertBlock());
  b.CreateCondBr(b.CreateICmpSLT(next, end), top, after);
  after->moveAfter(b.GetInsertBlock());
  b.SetInsertPoint(after);
}

}  // namespace tilerun::codegen
