#pragma once

namespace llvm {
class Pass;
}  // namespace llvm

namespace tilerun::codegen {

// LLVM carries a vector from one block to another as single elements, unless its length is a power
// of two. This pass pads such vectors at the edges of blocks. The caller owns it.
llvm::Pass* NewWidenVectorsPass();

}  // namespace tilerun::codegen
