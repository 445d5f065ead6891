#include "compiler/ir/control_flow.h"
#include "compiler/ir/rewrite.h"
#include "compiler/numerics/exceptions.h"
#include "compiler/numerics/library_functions.h"
#include "compiler/numerics/rewrites.h"

namespace tilerun::numerics {
namespace {

using ir::Builder;
using ir::Op;
using ir::Opcode;
using ir::Value;

// A scalar: whether any of the floats among these is a NaN or an infinity.
Value* HoldSpecial(Builder& b, const ir::Values& arrays) {
  Value* any = b.Splat({ElementType::kPred, {}}, 0);
  for (Value* x : arrays) {
    if (!IsFloatOrComplex(x)) continue;
    any = b.Binary(Opcode::kOr, any, OrInto(b, b.Unary(Opcode::kNot, IsFinite(b, x)), {}));
  }
  return any;
}

// A function that JAX computes in f32 may overflow that type too, before `narrowing` ends it.
Value* OverflowedEarlier(Builder& b, const Op& narrowing, const LibraryCalls::Function& function) {
  Value* result = narrowing.result();
  Value* overflowed = b.Splat(result->shape.WithType(ElementType::kPred), 0);
  for (const Op* op : function.ops) {
    Value* here = nullptr;
    if (MayRound(*op)) {
      here = Overflowed(b, *op);
    } else if (IsBulkArithmetic(*op) || ir::IsLoopOrCase(op->opcode)) {
      Value* was_finite = b.Unary(Opcode::kNot, HoldSpecial(b, op->operands));
      here = b.Binary(Opcode::kAnd, was_finite, HoldSpecial(b, ir::ResultsOf(*op)));
    }
    if (here == nullptr) continue;
    overflowed = b.Binary(Opcode::kOr, overflowed, OrInto(b, here, result->shape.dims));
  }
  Value* is_infinite =
      b.Unary(Opcode::kNot, b.Binary(Opcode::kOr, IsFinite(b, result), IsNan(b, result)));
  return b.Binary(Opcode::kAnd, overflowed, is_infinite);
}

Value* Saturate(Builder& b, const Op& op, const LibraryCalls::Function& function) {
  const Op& copy = *b.Clone(op, op.operands);
  Value* overflowed = Overflowed(b, copy);
  if (!function.ops.empty()) {
    overflowed = b.Binary(Opcode::kOr, overflowed, OverflowedEarlier(b, copy, function));
  }
  // The bits of an infinity follow those of the largest number with its sign.
  Value* bits = b.Bitcast(copy.result(), ElementType::kU16);
  bits = b.Binary(Opcode::kSubtract, bits, b.Convert(overflowed, ElementType::kU16));
  return b.Bitcast(bits, ElementType::kF16);
}

}  // namespace

void SaturateF16(ir::Block& block) {
  const LibraryCalls calls(block);
  ir::RewriteBlock(block, [&](Op& op, Builder& b) -> ir::Replacement {
    for (ir::Block& region : op.regions) SaturateF16(region);
    if (!MayRound(op) || op.shape().type != ElementType::kF16) return {};
    const bool narrows = op.opcode == Opcode::kConvert;
    return ir::ReplaceWith(Saturate(b, op, narrows ? calls.Behind(op) : LibraryCalls::Function()));
  });
}

}  // namespace tilerun::numerics
