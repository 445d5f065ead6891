// Values of generated code on which formulas read as usual. Each operator emits one instruction.
// Multiply-adds fuse only where Fma says so, because the steps that recover rounding errors depend
// on it.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"

namespace llvm {
class IRBuilderBase;
class Value;
}  // namespace llvm

namespace tilerun::codegen::math {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Some lanes of f32 or f64. A plain number takes the type of the values that it meets. A plain 0
// stands for an absent term: adding it, or a product with it, emits nothing.
struct Real {
  Real(double plain) : number(plain) {}
  Real(llvm::IRBuilderBase& builder, llvm::Value* emitted) : b(&builder), value(emitted) {}

  bool is_absent() const { return value == nullptr && number == 0; }
  bool is_f32() const;
  int mantissa_bits() const { return is_f32() ? 23 : 52; }
  int exponent_bias() const { return is_f32() ? 127 : 1023; }
  int lanes() const;
  // A constant with this value's type.
  Real Like(double constant) const;

  llvm::IRBuilderBase* b = nullptr;
  llvm::Value* value = nullptr;
  double number = 0;
};

// A truth value for each lane of `like`.
struct Mask {
  llvm::Value* value;
  Real like;
};

// An integer as wide as each lane of `like`.
struct Bits {
  llvm::Value* value;
  Real like;
};

Real operator-(Real x);
Real operator+(Real x, Real y);
Real operator-(Real x, Real y);
Real operator*(Real x, Real y);
Real operator/(Real x, Real y);
// x y + z. Only the second is rounded once on a processor without the instruction.
Real Fma(Real x, Real y, Real z);
Real ExactFma(Real x, Real y, Real z);
Real Abs(Real x);
Real Sqrt(Real x);
// For f32: 1 / sqrt(x) to 11 bits, which may differ between types of CPU.
Real RoughRsqrt(Real x);
Real Floor(Real x);
Real Round(Real x);
Real CopySign(Real size, Real sign);
// These two give `x` if either is NaN.
Real AtMost(Real x, Real high);
Real AtLeast(Real x, Real low);
inline Real Clamp(Real x, Real low, Real high) { return AtMost(AtLeast(x, low), high); }
Real ToF32(Real x);
Real ToF64(Real x);

// False for NaN.
Mask operator<(Real x, Real y);
Mask operator>(Real x, Real y);
Mask operator>=(Real x, Real y);
Mask Equal(Real x, Real y);
Mask EitherIsNan(Real x, Real y);
Mask operator!(Mask x);
Mask operator&(Mask x, Mask y);
Mask operator|(Mask x, Mask y);
Mask operator^(Mask x, Mask y);
Real Select(Mask condition, Real on_true, Real on_false);

Bits BitsOf(Real x);
Real FromBits(Bits x);
Bits operator+(Bits x, Bits y);
Bits operator+(Bits x, int64_t y);
Bits operator-(Bits x, Bits y);
Bits operator-(int64_t x, Bits y);
Bits operator&(Bits x, int64_t y);
Bits operator^(Bits x, Bits y);
Bits operator<<(Bits x, int count);
Bits operator>>(Bits x, int count);  // Shifts zeros in.
Mask IsNegative(Bits x);

// `usual`, but `rare()` in the lanes of `where`. That code runs only if there is such a lane.
Real WithRareLanes(Real usual, Mask where, absl::FunctionRef<Real()> rare);

// Calls `step(n)` for n = 1, 2 and so on. It changes the values of `state`, and returns the lanes
// that need another step. The others keep their state, as do those that were never `going`.
void Repeat(Mask going, std::span<Real* const> state, absl::FunctionRef<Mask(Real)> step);

// Calls the scalar function `name` of the C library, or its f32 twin, on each lane.
Real CallOnEachLane(std::string_view name, const std::vector<Real>& arguments);

// `function(x)`, from code that a module holds once for each type, whatever the number of lanes.
// It is for functions so long that a call costs little, and compiling each use would cost much.
Real CallShared(std::string_view name, Real (*function)(Real), Real x);
// The same for several arguments, which have one type.
using Reals = std::span<const Real>;
Real CallShared(std::string_view name, absl::FunctionRef<Real(Reals)> function, Reals arguments);

// A whole number, as a float and as an integer.
struct Whole {
  Real real;
  Bits integer;
};

// The nearest to x * scale, which must be well below 2^mantissa_bits.
Whole RoundProduct(Real x, double scale);

// n must be the exponent of a normal number, or one less than the least, which gives 0.
Real PowerOfTwo(Bits n);

// x 2^n, where n may be up to twice as far from 0 as an exponent.
Real Scale(Real x, Bits n);

// x = 2^exponent (1 + fraction) for a positive x, with 1 + fraction within a factor sqrt(2) of 1.
struct Split {
  Real exponent;
  Real fraction;
};
Split SplitExponent(Real x);

}  // namespace tilerun::codegen::math
