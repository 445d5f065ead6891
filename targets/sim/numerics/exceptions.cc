#include "targets/sim/numerics/exceptions.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/builtins.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"

namespace tilerun::numerics {
namespace {

using ir::Builder;
using ir::Direction;
using ir::Op;
using ir::Opcode;
using ir::Value;

Value* AndNot(Builder& b, Value* x, Value* y) {
  return b.Binary(Opcode::kAnd, x, b.Unary(Opcode::kNot, y));
}

// Conversions to these lose nothing, so later rewrites leave them alone.
Value* Widened(Builder& b, Value* x) {
  return BitWidth(x->shape.type) < 32 ? b.Convert(x, ElementType::kF32) : x;
}

Value* Equals(Builder& b, Value* x, double real, double imaginary = 0) {
  if (IsComplex(x->shape.type)) {
    Value* has_real = Equals(b, b.Unary(Opcode::kReal, x), real);
    return b.Binary(Opcode::kAnd, has_real, Equals(b, b.Unary(Opcode::kImag, x), imaginary));
  }
  x = Widened(b, x);
  return b.Compare(Direction::kEq, x, b.Splat(x->shape, real));
}

// Where an infinite result is exact. What it says of elements with finite results means nothing.
Value* IsAtPole(Builder& b, const Op& op) {
  const auto is_plus_or_minus = [&](double real, double imaginary) {
    Value* is_plus = Equals(b, op.operands[0], real, imaginary);
    return b.Binary(Opcode::kOr, is_plus, Equals(b, op.operands[0], -real, -imaginary));
  };
  const auto last_is_whole = [&] {
    Value* x = Widened(b, op.operands.back());
    Value* at_most_zero = b.Binary(Opcode::kMinimum, x, b.Splat(x->shape, 0));
    return b.Compare(Direction::kEq, b.Unary(Opcode::kFloor, at_most_zero), x);
  };
  const auto everywhere = [&](bool holds) {
    return b.Splat(op.shape().WithType(ElementType::kPred), holds ? 1 : 0);
  };
  switch (ir::ElementwiseFactsOf(op.opcode).poles) {
    case ir::Poles::kNone:
      return everywhere(false);
    case ir::Poles::kAtZero:
      return Equals(b, op.operands[0], 0);
    case ir::Poles::kAtMinusOne:
      return Equals(b, op.operands[0], -1);
    case ir::Poles::kAtUnits:
      return is_plus_or_minus(1, 0);
    case ir::Poles::kAtI:
      return is_plus_or_minus(0, 1);
    case ir::Poles::kLastAtZero:
      return Equals(b, op.operands.back(), 0);
    case ir::Poles::kLastWhole:
      return last_is_whole();
    case ir::Poles::kOneOrLastWhole: {
      Value* is_one = Equals(b, op.operands[0], 1);
      return b.Binary(Opcode::kOr, is_one, last_is_whole());
    }
    case ir::Poles::kEveryInfinity:
      return everywhere(true);
  }
  TILERUN_UNREACHABLE("an op has no kind of poles");
}

Value* ReachesInF32(Builder& b, const Op& op, double size) {
  Value* wide = InF32(b, op);
  return b.Compare(Direction::kGe, b.Unary(Opcode::kAbs, wide), b.Splat(wide->shape, size));
}

// The types below 8 bits have neither infinities nor NaNs, and clamp what rounds past their end.
bool Clamps(ElementType type) { return BitWidth(type) < 8; }

double LeastOverflow(ElementType clamping) {
  if (clamping == ElementType::kF4E2M1FN) return 7;
  return clamping == ElementType::kF6E2M3FN ? 7.75 : 30;
}

Value* MadeInfinity(Builder& b, const Op& op) {
  Value* result = op.result();
  Value* made = b.Unary(Opcode::kNot, IsFinite(b, result));
  // An infinite complex result often has a NaN for its other part.
  if (IsComplex(result->shape.type)) {
    Value* real = IsNan(b, b.Unary(Opcode::kReal, result));
    made = AndNot(b, made, b.Binary(Opcode::kAnd, real, IsNan(b, b.Unary(Opcode::kImag, result))));
  } else if (Clamps(result->shape.type)) {
    made = ReachesInF32(b, op, LeastOverflow(result->shape.type));
  } else if (BitWidth(result->shape.type) == 8) {
    // Many of these give NaN for an infinity, as for an invalid operation.
    made = b.Binary(Opcode::kAnd, made, ReachesInF32(b, op, 1));
  } else {
    made = AndNot(b, made, IsNan(b, result));
  }
  for (Value* operand : op.operands) {
    if (IsFloatOrComplex(operand)) made = b.Binary(Opcode::kAnd, made, IsFinite(b, operand));
  }
  return made;
}

// A scalar: whether any of the floats among these is a NaN or an infinity.
Value* HoldSpecial(Builder& b, const ir::Values& arrays) {
  Value* any = b.Splat({ElementType::kPred, {}}, 0);
  for (Value* x : arrays) {
    if (!IsFloatOrComplex(x)) continue;
    any = b.Binary(Opcode::kOr, any, OrInto(b, b.Unary(Opcode::kNot, IsFinite(b, x)), {}));
  }
  return any;
}

bool ConvertMayRound(ElementType from, ElementType to) {
  from = RealType(from);
  to = RealType(to);
  if (from == to || from == ElementType::kPred) return false;
  if (IsFloat(from)) return BitWidth(to) < 16 || BitWidth(from) >= BitWidth(to);
  return BitWidth(to) < 16 || (BitWidth(to) == 16 && BitWidth(from) > 8);
}

}  // namespace

bool MayRound(const Op& op) {
  if (!ir::IsElementwise(op.opcode) || !IsFloatOrComplex(op.result())) return false;
  switch (op.opcode) {
    case Opcode::kAbs:
      return IsComplex(op.operand_shape(0).type);
    case Opcode::kConvert:
      return ConvertMayRound(op.operand_shape(0).type, op.shape().type);
    default:
      return ir::FactsOf(op.opcode).yield == ir::Yield::kRounded;
  }
}

bool IsBulkArithmetic(const Op& op) {
  if (std::ranges::none_of(ir::ResultsOf(op), IsFloatOrComplex)) return false;
  if (ir::IsElementwise(op.opcode)) return false;
  switch (ir::FactsOf(op.opcode).yield) {
    case ir::Yield::kRounded:
      return true;
    case ir::Yield::kCombined:
      return std::ranges::any_of(op.regions, [](const ir::Block& region) {
        return std::ranges::any_of(region.ops, [](const auto& inner) { return MayRound(*inner); });
      });
    case ir::Yield::kExact:
    case ir::Yield::kPicked:
    case ir::Yield::kUnknown:
      break;
  }
  return ir::IsMatrixRoutine(op);
}

bool HasPole(Opcode opcode) {
  return ir::IsElementwise(opcode) && ir::ElementwiseFactsOf(opcode).poles != ir::Poles::kNone;
}

Value* IsNan(Builder& b, Value* x) {
  x = Widened(b, x);
  return b.Compare(Direction::kNe, x, x);
}

Value* IsFinite(Builder& b, Value* x) {
  if (!IsComplex(x->shape.type)) return b.Unary(Opcode::kIsFinite, Widened(b, x));
  Value* real = IsFinite(b, b.Unary(Opcode::kReal, x));
  return b.Binary(Opcode::kAnd, real, IsFinite(b, b.Unary(Opcode::kImag, x)));
}

Value* InF32(Builder& b, const Op& op) {
  ir::Values operands;
  for (Value* operand : op.operands) {
    operands.push_back(b.Convert(operand, ElementType::kF32));
  }
  if (op.opcode == Opcode::kConvert) return operands[0];
  return b.CreateOne(op.opcode, operands, operands[0]->shape, op.attributes);
}

Value* WasInvalid(Builder& b, const Op& op) {
  Value* made = IsNan(b, Clamps(op.shape().type) ? InF32(b, op) : op.result());
  for (Value* operand : op.operands) {
    if (IsFloatOrComplex(operand)) made = AndNot(b, made, IsNan(b, operand));
  }
  return made;
}

Value* DividedByZero(Builder& b, const Op& op) {
  Value* infinite = MadeInfinity(b, op);
  return b.Binary(Opcode::kAnd, infinite, IsAtPole(b, op));
}

Value* Overflowed(Builder& b, const Op& op) {
  Value* infinite = MadeInfinity(b, op);
  return HasPole(op.opcode) ? AndNot(b, infinite, IsAtPole(b, op)) : infinite;
}

Value* FollowsOverflow(Builder& b, std::span<const Op* const> ops) {
  absl::flat_hash_map<const Op*, Value*> marks;
  for (const Op* op : ops) {
    const Dims dims = ir::IsElementwise(op->opcode) ? op->shape().dims : Dims();
    Value* none = b.Splat({ElementType::kPred, dims}, 0);
    const auto mark_of = [&](const Value* operand) {
      const auto found = marks.find(operand->producer);
      return found == marks.end() ? none : OrInto(b, found->second, dims);
    };
    Value* mark = none;
    if (MayRound(*op)) {
      mark = Overflowed(b, *op);
    } else if (IsBulkArithmetic(*op) || ir::IsLoopOrCase(op->opcode)) {
      Value* made_special = HoldSpecial(b, ir::ResultsOf(*op));
      mark = AndNot(b, made_special, HoldSpecial(b, op->operands));
    }
    if (op->opcode == Opcode::kSelect) {
      Value* on_true = mark_of(op->operands[1]);
      mark = b.Select(op->operands[0], on_true, mark_of(op->operands[2]));
    } else {
      for (const Value* operand : op->operands)
        mark = b.Binary(Opcode::kOr, mark, mark_of(operand));
    }
    marks[op] = mark;
  }
  return marks.at(ops.back());
}

Value* OrInto(Builder& b, Value* x, const Dims& dims) {
  if (x->shape.dims == dims) return x;
  if (x->shape.rank() > 0) {
    const ElementType type = x->shape.type;
    x = b.Reduce({x}, {b.Splat({type, {}}, 0)}, ir::Sequence(x->shape.rank()),
                 ir::BinaryRegion(Opcode::kOr, type))
            ->result();
  }
  return b.Broadcast(x, dims);
}

}  // namespace tilerun::numerics
