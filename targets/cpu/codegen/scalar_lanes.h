#pragma once

#include <llvm/IR/IRBuilder.h>

#include "targets/cpu/codegen/control_flow.h"

namespace tilerun::codegen {

// A vector whose lanes are wanted one by one. They go through the stack, since loads are cheaper
// than taking a vector apart. Its elements are whole bytes.
class ScalarLanes {
 public:
  ScalarLanes(llvm::IRBuilderBase& b, llvm::Value* vector)
      : element_(vector->getType()->getScalarType()), slot_(NewSlot(b, vector->getType())) {
    b.CreateStore(vector, slot_);
  }

  // LLVM leaves a volatile load as it is.
  llvm::Value* At(llvm::IRBuilderBase& b, llvm::Value* lane) const {
    return b.CreateLoad(element_, b.CreateGEP(element_, slot_, lane), /*isVolatile=*/true);
  }
  llvm::Value* At(llvm::IRBuilderBase& b, int lane) const { return At(b, b.getInt64(lane)); }

 private:
  llvm::Type* element_;
  llvm::Value* slot_;
};

}  // namespace tilerun::codegen
