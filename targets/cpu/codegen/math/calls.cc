// The functions of real.h that branch, call, or work on whole registers.

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <string>

#include "targets/cpu/codegen/control_flow.h"
#include "targets/cpu/codegen/lanes.h"
#include "targets/cpu/codegen/math/real.h"
#include "targets/cpu/machine.h"

namespace tilerun::codegen::math {
namespace {

using llvm::IRBuilderBase;
using llvm::Value;

std::string SymbolFor(std::string_view name, Real x) {
  return std::string(name) + (x.is_f32() ? "f" : "");
}

llvm::Function* DefineShared(const std::string& symbol, absl::FunctionRef<Real(Reals)> function,
                             const std::vector<llvm::Type*>& types, llvm::Function& caller) {
  auto* code = llvm::Function::Create(llvm::FunctionType::get(types[0], types, false),
                                      llvm::Function::InternalLinkage, symbol, caller.getParent());
  code->addFnAttrs(llvm::AttrBuilder(caller.getContext(), caller.getAttributes().getFnAttrs()));
  llvm::IRBuilder<> b(llvm::BasicBlock::Create(caller.getContext(), "", code));
  std::vector<Real> arguments;
  for (llvm::Argument& argument : code->args()) arguments.emplace_back(b, &argument);
  b.CreateRet(function(arguments).value);
  return code;
}

// Applies `function` to vectors of `width` lanes. Spare lanes repeat the last, so that they never
// take a slow way on their own.
Real InPieces(Reals arguments, int width,
              absl::FunctionRef<Value*(llvm::ArrayRef<Value*>)> function) {
  IRBuilderBase& b = *arguments[0].b;
  const int count = arguments[0].lanes();
  std::vector<Value*> results;
  for (int first = 0; first < count; first += width) {
    std::vector<int> lanes(width);
    for (int i = 0; i < width; ++i) lanes[i] = std::min(first + i, count - 1);
    std::vector<Value*> pieces;
    for (const Real& argument : arguments) pieces.push_back(Shuffle(b, argument.value, lanes));
    results.push_back(function(pieces));
  }
  return {b, Resize(b, Concatenate(b, results), count)};
}

Value* AnyOf(Mask lanes) {
  return lanes.like.lanes() == 1 ? lanes.value : lanes.like.b->CreateOrReduce(lanes.value);
}

}  // namespace

Real WithRareLanes(Real usual, Mask where, absl::FunctionRef<Real()> rare) {
  IRBuilderBase& b = *usual.b;
  llvm::BasicBlock* before = b.GetInsertBlock();
  llvm::BasicBlock* slow = NewBlock(b);
  llvm::BasicBlock* after = NewBlock(b);
  b.CreateCondBr(AnyOf(where), slow, after);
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

void Repeat(Mask going, std::span<Real* const> state, absl::FunctionRef<Mask(Real)> step) {
  IRBuilderBase& b = *going.like.b;
  llvm::BasicBlock* before = b.GetInsertBlock();
  llvm::BasicBlock* top = NewBlock(b);
  llvm::BasicBlock* body = NewBlock(b);
  llvm::BasicBlock* after = NewBlock(b);
  b.CreateBr(top);
  b.SetInsertPoint(top);
  const auto carry = [&](Value* first) {
    llvm::PHINode* phi = b.CreatePHI(first->getType(), 2);
    phi->addIncoming(first, before);
    return phi;
  };
  llvm::PHINode* lanes = carry(going.value);
  llvm::PHINode* count = carry(going.like.Like(1).value);
  std::vector<llvm::PHINode*> carried;
  for (Real* x : state) {
    carried.push_back(carry(x->value != nullptr ? x->value : going.like.Like(x->number).value));
    *x = {b, carried.back()};
  }
  going.value = lanes;
  b.CreateCondBr(AnyOf(going), body, after);

  b.SetInsertPoint(body);
  const Real n(b, count);
  const Mask more = going & step(n);
  lanes->addIncoming(more.value, b.GetInsertBlock());
  count->addIncoming((n + 1).value, b.GetInsertBlock());
  for (size_t i = 0; i < state.size(); ++i) {
    const Real old(b, carried[i]);
    carried[i]->addIncoming(Select(going, *state[i], old).value, b.GetInsertBlock());
    *state[i] = old;
  }
  b.CreateBr(top);
  b.SetInsertPoint(after);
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
  return CallShared(name, [&](Reals arguments) { return function(arguments[0]); }, {&x, 1});
}

Real CallShared(std::string_view name, absl::FunctionRef<Real(Reals)> function, Reals arguments) {
  const Real x = arguments[0];
  IRBuilderBase& b = *x.b;
  llvm::Function& caller = *b.GetInsertBlock()->getParent();
  const int width = HostMachine().vectors.bytes / (x.is_f32() ? 4 : 8);
  const std::string symbol = "shared_" + SymbolFor(name, x);
  llvm::Function* code = caller.getParent()->getFunction(symbol);
  if (code == nullptr) {
    llvm::Type* type = WithLanes(x.value->getType()->getScalarType(), width);
    code = DefineShared(symbol, function, std::vector(arguments.size(), type), caller);
  }
  return InPieces(arguments, width, [&](auto pieces) { return b.CreateCall(code, pieces); });
}

Real RoughRsqrt(Real x) {
#if defined(__x86_64__)
  const bool wide = x.lanes() > 4 && HostMachine().vectors.bytes >= 32;
  const llvm::Intrinsic::ID id =
      wide ? llvm::Intrinsic::x86_avx_rsqrt_ps_256 : llvm::Intrinsic::x86_sse_rsqrt_ps;
  return InPieces({&x, 1}, wide ? 8 : 4, [&](llvm::ArrayRef<Value*> piece) {
    return x.b->CreateIntrinsic(piece[0]->getType(), id, piece);
  });
#else
  return 1 / Sqrt(x);
#endif
}

}  // namespace tilerun::codegen::math
