// The functions of real.h that branch, call, or work on whole registers.

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <string>

#include "compiler/codegen/backend.h"
#include "compiler/codegen/control_flow.h"
#include "compiler/codegen/lanes.h"
#include "compiler/codegen/math/real.h"

namespace tilerun::codegen::math {
namespace {

using llvm::IRBuilderBase;
using llvm::Value;

std::string SymbolFor(std::string_view name, Real x) {
  return std::string(name) + (x.is_f32() ? "f" : "");
}

llvm::Function* DefineShared(const std::string& symbol, Real (*function)(Real), llvm::Type* type,
                             llvm::Function& caller) {
  auto* code = llvm::Function::Create(llvm::FunctionType::get(type, {type}, false),
                                      llvm::Function::InternalLinkage, symbol, caller.getParent());
  code->addFnAttrs(llvm::AttrBuilder(caller.getContext(), caller.getAttributes().getFnAttrs()));
  llvm::IRBuilder<> b(llvm::BasicBlock::Create(caller.getContext(), "", code));
  b.CreateRet(function(Real(b, code->getArg(0))).value);
  return code;
}

// Applies `function` to vectors of `width` lanes. Spare lanes repeat the last, so that they never
// take a slow way on their own.
Real InPieces(Real x, int width, absl::FunctionRef<Value*(Value*)> function) {
  IRBuilderBase& b = *x.b;
  std::vector<Value*> pieces;
  for (int first = 0; first < x.lanes(); first += width) {
    std::vector<int> lanes(width);
    for (int i = 0; i < width; ++i) lanes[i] = std::min(first + i, x.lanes() - 1);
    pieces.push_back(function(Shuffle(b, x.value, lanes)));
  }
  return {b, Resize(b, Concatenate(b, pieces), x.lanes())};
}

}  // namespace

Real WithRareLanes(Real usual, Mask where, absl::FunctionRef<Real()> rare) {
  IRBuilderBase& b = *usual.b;
  llvm::BasicBlock* before = b.GetInsertBlock();
  llvm::BasicBlock* slow = NewBlock(b);
  llvm::BasicBlock* after = NewBlock(b);
  b.CreateCondBr(usual.lanes() == 1 ? where.value : b.CreateOrReduce(where.value), slow, after);
  b.SetInsertPoint(slow);
  const Real mended = Select(where, rare(), usual);
  llvm::BasicBlock* slow_end = b.GetInsertBlock();
  b.CreateBr(after);
  b.SetInsertPoint(after);
  llvm::PHINode* merged = b.CreatePHI(usual.value->getType(), 2);
  merged->addIncoming(usual.value, before);
  merged->addIncoming(mended.value, slow_end);
  return {b, merged};
}

Real CallOnEachLane(std::string_view name, const std::vector<Real>& arguments) {
  const Real first = arguments[0];
  IRBuilderBase& b = *first.b;
  llvm::Type* type = first.value->getType();
  llvm::Type* element = type->getScalarType();
  const llvm::FunctionCallee callee = b.GetInsertBlock()->getModule()->getOrInsertFunction(
      SymbolFor(name, first),
      llvm::FunctionType::get(element, std::vector(arguments.size(), element), false));
  std::vector<Value*> scalars;
  if (type == element) {
    for (const Real& argument : arguments) scalars.push_back(argument.value);
    return {b, b.CreateCall(callee, scalars)};
  }

  // A loop over stack slots keeps the code small, and the vectors out of the calls' way.
  std::vector<Value*> slots;
  for (const Real& argument : arguments) {
    b.CreateStore(argument.value, slots.emplace_back(NewSlot(b, type)));
  }
  EmitCountedLoop(b, b.getInt64(0), b.getInt64(first.lanes()), [&](Value* lane) {
    for (Value* slot : slots) {
      scalars.push_back(b.CreateLoad(element, b.CreateGEP(element, slot, lane)));
    }
    Value* result = b.CreateCall(callee, scalars);
    b.CreateStore(result, b.CreateGEP(element, slots[0], lane));
  });
  return {b, b.CreateLoad(type, slots[0])};
}

Real CallShared(std::string_view name, Real (*function)(Real), Real x) {
  IRBuilderBase& b = *x.b;
  llvm::Function& caller = *b.GetInsertBlock()->getParent();
  const int width = HostVectorUnit().bytes / (x.is_f32() ? 4 : 8);
  const std::string symbol = "shared_" + SymbolFor(name, x);
  llvm::Function* code = caller.getParent()->getFunction(symbol);
  if (code == nullptr) {
    llvm::Type* type = WithLanes(x.value->getType()->getScalarType(), width);
    code = DefineShared(symbol, function, type, caller);
  }
  return InPieces(x, width, [&](Value* piece) { return b.CreateCall(code, {piece}); });
}

Real RoughRsqrt(Real x) {
#if defined(__x86_64__)
  const bool wide = x.lanes() > 4 && HostVectorUnit().bytes >= 32;
  const llvm::Intrinsic::ID id =
      wide ? llvm::Intrinsic::x86_avx_rsqrt_ps_256 : llvm::Intrinsic::x86_sse_rsqrt_ps;
  return InPieces(x, wide ? 8 : 4, [&](Value* piece) {
    return x.b->CreateIntrinsic(piece->getType(), id, {piece});
  });
#else
  return 1 / Sqrt(x);
#endif
}

}  // namespace tilerun::codegen::math
