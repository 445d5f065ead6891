// Which ops can raise IEEE 754's exceptions, and IR that finds the elements where they did.
#pragma once

#include <span>

#include "compiler/ir/builder.h"
#include "compiler/ir/ir.h"

namespace tilerun::numerics {

// Whether an elementwise op's result is a float or complex number that may not be exact. Other ops
// raise no exception and need no rounding.
bool MayRound(const ir::Op& op);

// Whether the op does arithmetic in which each element of a result may depend on many of the
// operands'.
bool IsBulkArithmetic(const ir::Op& op);

// Whether finite operands can have an exact result that is infinite, as log(0) is.
bool HasPole(ir::Opcode opcode);

// These give a pred for each element of a float or complex array.
ir::Value* IsNan(ir::Builder& b, ir::Value* x);
ir::Value* IsFinite(ir::Builder& b, ir::Value* x);

// The result of an elementwise op in a type narrower than f32, before it is rounded to that.
ir::Value* InF32(ir::Builder& b, const ir::Op& op);

// These give a pred for each element of the result of an elementwise op that MayRound.
ir::Value* WasInvalid(ir::Builder& b, const ir::Op& op);
ir::Value* DividedByZero(ir::Builder& b, const ir::Op& op);  // Only if it HasPole.
ir::Value* Overflowed(ir::Builder& b, const ir::Op& op);

// Where the result of the last op, which is elementwise, comes of an overflow in any of `ops`. They
// are in the order of their block.
ir::Value* FollowsOverflow(ir::Builder& b, std::span<const ir::Op* const> ops);

// Preds or integers as they are if they have `dims`, and else the `or` of them all in each element.
ir::Value* OrInto(ir::Builder& b, ir::Value* x, const Dims& dims);

inline bool IsFloatOrComplex(const ir::Value* value) {
  return IsFloat(RealType(value->shape.type));
}

}  // namespace tilerun::numerics
