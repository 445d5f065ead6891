// Lets a formula on arrays of f32 or f64 be written as on numbers. Each operator and function
// appends ops to a block, and rounds as those ops do. Cases that a constant operand rules out get
// no ops.
#pragma once

#include <limits>
#include <variant>

#include "compiler/ir/builder.h"

namespace tilerun::formulas {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// An array of preds.
struct Mask {
  ir::Builder* builder;
  ir::Value* value;
};

struct Real {
  ir::Builder* builder;
  ir::Value* value;

  bool is_single() const { return value->shape.type == ElementType::kF32; }
  // `number` in an array of this shape.
  Real Like(double number) const { return {builder, builder->Splat(value->shape, number)}; }
  Real As(ElementType type) const;
};

// Of the two that a function takes, at least one must be an array.
using Operand = std::variant<Real, double>;

Real Apply(ir::Opcode opcode, Real x);
Real Apply(ir::Opcode opcode, Operand x, Operand y);
Mask Compare(ir::Direction direction, Operand x, Operand y);
Real Select(Mask condition, Operand on_true, Operand on_false);
// x y + z, rounded once.
Real Fma(Real x, Operand y, Operand z);

inline Real operator-(Real x) { return Apply(ir::Opcode::kNegate, x); }
inline Real operator+(Operand x, Operand y) { return Apply(ir::Opcode::kAdd, x, y); }
inline Real operator-(Operand x, Operand y) { return Apply(ir::Opcode::kSubtract, x, y); }
inline Real operator*(Operand x, Operand y) { return Apply(ir::Opcode::kMultiply, x, y); }
inline Real operator/(Operand x, Operand y) { return Apply(ir::Opcode::kDivide, x, y); }
inline Mask operator<(Real x, Operand y) { return Compare(ir::Direction::kLt, x, y); }
inline Mask operator>(Real x, Operand y) { return Compare(ir::Direction::kGt, x, y); }
inline Mask Equals(Real x, Operand y) { return Compare(ir::Direction::kEq, x, y); }
Mask operator&(Mask x, Mask y);
Mask operator|(Mask x, Mask y);
Mask operator~(Mask x);

inline Real Abs(Real x) { return Apply(ir::Opcode::kAbs, x); }
inline Real Sqrt(Real x) { return Apply(ir::Opcode::kSqrt, x); }
inline Mask IsNan(Real x) { return Compare(ir::Direction::kNe, x, x); }
inline Mask IsInfinite(Real x) { return Equals(Abs(x), kInfinity); }
inline Mask IsFinite(Real x) { return Abs(x) < kInfinity; }
inline Mask IsWhole(Real x) { return Equals(Apply(ir::Opcode::kFloor, x), x); }

// `x`, negated where `sign` is negative or -0.
Real WithSignOf(Real x, Real sign);

// The greatest power of two that is at most |x|, or else the nearest with a normal inverse.
Real PowerOfTwoBelow(Real x);
// These two are exact, and cheaper than a division and a logarithm.
Real InverseOfPower(Real power_of_two);
Real ExponentOfPower(Real power_of_two);

// A number with twice the digits.
struct Pair {
  Real high;
  Real low;
};
Pair ExactSum(Real x, Real y);
Pair ExactProduct(Real x, Operand y);

}  // namespace tilerun::formulas
