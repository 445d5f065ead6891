#include "targets/cpu/codegen/widen_vectors.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Pass.h>

#include <bit>

#include "targets/cpu/codegen/lanes.h"

namespace tilerun::codegen {
namespace {

using llvm::Instruction;
using llvm::PHINode;
using llvm::Value;

int PaddedCount(const Value* value) {
  return static_cast<int>(std::bit_ceil<unsigned>(LaneCount(value)));
}

void PadPhi(PHINode& phi) {
  llvm::IRBuilder<> b(&phi);
  PHINode* padded = b.CreatePHI(WithLanes(phi.getType()->getScalarType(), PaddedCount(&phi)),
                                phi.getNumIncomingValues());
  for (llvm::BasicBlock* from : phi.blocks()) {
    // A switch may reach this block by several edges, which must bring one value.
    const int seen = padded->getBasicBlockIndex(from);
    b.SetInsertPoint(from->getTerminator());
    padded->addIncoming(seen >= 0
                            ? padded->getIncomingValue(seen)
                            : Resize(b, phi.getIncomingValueForBlock(from), PaddedCount(&phi)),
                        from);
  }
  b.SetInsertPoint(phi.getParent()->getFirstInsertionPt());
  phi.replaceAllUsesWith(Resize(b, padded, LaneCount(&phi)));
  phi.eraseFromParent();
}

void PadForOtherBlocks(Instruction& value) {
  llvm::IRBuilder<> b(value.getNextNode());
  Value* padded = nullptr;
  for (llvm::Use& use : llvm::make_early_inc_range(value.uses())) {
    auto* user = llvm::cast<Instruction>(use.getUser());
    if (user->getParent() == value.getParent()) continue;
    if (padded == nullptr) padded = Resize(b, &value, PaddedCount(&value));
    b.SetInsertPoint(user);
    use.set(Resize(b, padded, LaneCount(&value)));
  }
}

template <typename Kind>
llvm::SmallVector<Kind*> OddVectors(llvm::Function& function) {
  llvm::SmallVector<Kind*> found;
  for (Instruction& instruction : llvm::instructions(function)) {
    auto* kind = llvm::dyn_cast<Kind>(&instruction);
    if (kind != nullptr && PaddedCount(kind) != LaneCount(kind)) found.push_back(kind);
  }
  return found;
}

class WidenVectors final : public llvm::FunctionPass {
 public:
  WidenVectors() : FunctionPass(id_) {}

  bool runOnFunction(llvm::Function& function) override {
    for (PHINode* phi : OddVectors<PHINode>(function)) PadPhi(*phi);
    const llvm::SmallVector<Instruction*> values = OddVectors<Instruction>(function);
    for (Instruction* value : values) PadForOtherBlocks(*value);
    return !values.empty();
  }

 private:
  static inline char id_ = 0;
};

}  // namespace

llvm::Pass* NewWidenVectorsPass() { return new WidenVectors; }

}  // namespace tilerun::codegen
