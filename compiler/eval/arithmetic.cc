#include "compiler/eval/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "compiler/eval/complex_math.h"
#include "compiler/eval/real_math.h"

namespace tilerun::eval {
namespace {

using ir::Opcode;

template <std::same_as<Pred> T>
Loop LoopOf(Opcode opcode) {
  switch (opcode) {
    case Opcode::kAdd:
    case Opcode::kMaximum:
    case Opcode::kOr:
      return Map<T>(std::bit_or<T>());
    case Opcode::kAnd:
    case Opcode::kMinimum:
    case Opcode::kMultiply:
      return Map<T>(std::bit_and<T>());
    case Opcode::kNot:
      return Map<T>(std::logical_not<T>());
    case Opcode::kXor:
      return Map<T>(std::bit_xor<T>());
    default:
      return nullptr;
  }
}

template <Integer T>
T Negate(T x) {
  return static_cast<T>(-static_cast<std::make_unsigned_t<T>>(x));
}

// As on XLA:CPU, x / 0 has every bit set and x % 0 is x; the lowest value / -1 wraps.
template <Integer T>
T Quotient(T x, T y) {
  if (y == 0) return ~T{0};
  return std::cmp_equal(y, -1) ? Negate(x) : x / y;
}

template <Integer T>
T Remainder(T x, T y) {
  if (y == 0) return x;
  return std::cmp_equal(y, -1) ? 0 : x % y;
}

template <Integer T>
T IntegerPower(T base, T exponent) {
  using U = std::make_unsigned_t<T>;
  if (std::cmp_less(exponent, 0) && base != 1 && std::cmp_not_equal(base, -1)) return 0;
  U power = 1;
  for (U square = base, rest = exponent; rest != 0; square *= square, rest >>= 1) {
    if (rest & 1) power *= square;
  }
  return static_cast<T>(power);
}

// The ops that do not depend on signedness. Narrow operands come extended to the width of U.
template <std::unsigned_integral U>
Loop BitsLoop(Opcode opcode) {
  using S = std::make_signed_t<U>;
  static constexpr int kBits = 8 * sizeof(U);
  switch (opcode) {
    case Opcode::kAdd:
      return Map<U>(std::plus<U>());
    case Opcode::kAnd:
      return Map<U>(std::bit_and<U>());
    case Opcode::kMultiply:
      return Map<U>(std::multiplies<U>());
    case Opcode::kNegate:
      return Map<U>(std::negate<U>());
    case Opcode::kNot:
      return Map<U>(std::bit_not<U>());
    case Opcode::kOr:
      return Map<U>(std::bit_or<U>());
    case Opcode::kSubtract:
      return Map<U>(std::minus<U>());
    case Opcode::kXor:
      return Map<U>(std::bit_xor<U>());
    case Opcode::kCountLeadingZeros:
      return Map<U>([](U x, LoopParameters p) -> U {
        return std::min(std::countl_zero(x << (kBits - p.bits)), p.bits);
      });
    case Opcode::kPopcnt:
      return Map<U>(
          [](U x, LoopParameters p) -> U { return std::popcount(x << (kBits - p.bits)); });
    case Opcode::kShiftLeft:
      return Map<U>([](U x, U y) -> U { return y < kBits ? x << y : 0; });
    case Opcode::kShiftRightLogical:
      return Map<U>([](U x, U y, LoopParameters p) -> U {
        return y < kBits ? (x & (~U{0} >> (kBits - p.bits))) >> y : 0;
      });
    case Opcode::kShiftRightArithmetic:
      return Map<U>([](U x, U y, LoopParameters p) -> U {
        const int spare = kBits - p.bits;
        return static_cast<S>(x << spare) >> spare >> std::min<U>(y, kBits - 1);
      });
    default:
      return nullptr;
  }
}

template <Integer T>
Loop LoopOf(Opcode opcode) {
  switch (opcode) {
    case Opcode::kAbs:
      return Map<T>([](T x) { return x > 0 ? x : Negate(x); });
    case Opcode::kDivide:
      return Map<T>([](T x, T y) { return Quotient(x, y); });
    case Opcode::kMaximum:
      return Map<T>([](T x, T y) { return x > y ? x : y; });
    case Opcode::kMinimum:
      return Map<T>([](T x, T y) { return x < y ? x : y; });
    case Opcode::kPower:
      return Map<T>([](T x, T y) { return IntegerPower(x, y); });
    case Opcode::kRemainder:
      return Map<T>([](T x, T y) { return Remainder(x, y); });
    case Opcode::kSign:
      return Map<T>([](T x) -> T { return (x > 0) - std::cmp_less(x, 0); });
    default:
      return BitsLoop<std::make_unsigned_t<T>>(opcode);
  }
}

// NaN wins, and 0 is greater than -0: the sum gives both.
template <std::floating_point T>
T Maximum(T x, T y) {
  const T larger = x > y ? x : y;
  return (std::isunordered(x, y) | ((x == 0) & (y == 0))) ? x + y : larger;
}

template <std::floating_point T>
T Sign(T x) {
  return std::isnan(x) ? x : std::copysign(x == 0 ? T{0} : T{1}, x);
}

template <std::floating_point T>
Loop LoopOf(Opcode opcode) {
  switch (opcode) {
    case Opcode::kAbs:
      return Map<T>([](T x) { return std::abs(x); });
    case Opcode::kAdd:
      return Map<T>(std::plus<T>());
    case Opcode::kCeil:
      return Map<T>([](T x) { return std::ceil(x); });
    case Opcode::kComplex:
      return Map<T>([](T x, T y) { return std::complex<T>(x, y); });
    case Opcode::kDivide:
      return Map<T>(std::divides<T>());
    case Opcode::kFloor:
      return Map<T>([](T x) { return std::floor(x); });
    case Opcode::kImag:
      return Map<T>([](T) { return T{0}; });
    case Opcode::kIsFinite:
      return Map<T>([](T x) { return std::isfinite(x); });
    case Opcode::kMaximum:
      return Map<T>([](T x, T y) { return Maximum(x, y); });
    case Opcode::kMinimum:
      return Map<T>([](T x, T y) { return -Maximum(-x, -y); });
    case Opcode::kMultiply:
      return Map<T>(std::multiplies<T>());
    case Opcode::kNegate:
      return Map<T>(std::negate<T>());
    case Opcode::kReal:
      return Map<T>([](T x) { return x; });
    case Opcode::kRemainder:
      return Map<T>([](T x, T y) { return std::fmod(x, y); });
    case Opcode::kRoundNearestAfz:
      return Map<T>([](T x) { return std::round(x); });
    case Opcode::kRoundNearestEven:
      return Map<T>([](T x) { return std::nearbyint(x); });
    case Opcode::kSign:
      return Map<T>([](T x) { return Sign(x); });
    case Opcode::kSqrt:
      return Map<T>([](T x) { return std::sqrt(x); });
    case Opcode::kSubtract:
      return Map<T>(std::minus<T>());
    default:
      return RealMathLoop<T>(opcode);
  }
}

// Beyond sums and products, c64 is computed as c128, where nothing in between overflows.
template <Complex T>
Loop LoopOf(Opcode opcode) {
  using Z = Complex128;
  // For the functions of which the C library loses more than a digit.
  using Wider = std::conditional_t<std::same_as<T, Z>, std::complex<long double>, Z>;
  switch (opcode) {
    case Opcode::kAbs:
      return Map<T>([](T x) { return std::abs(x); });
    case Opcode::kAcos:
      return Map<T>([](Wider x) { return T(std::acos(x)); });
    case Opcode::kAcosh:
      return Map<T>([](Wider x) { return T(std::acosh(x)); });
    case Opcode::kAdd:
      return Map<T>(std::plus<T>());
    case Opcode::kAsin:
      return Map<T>([](Wider x) { return T(std::asin(x)); });
    case Opcode::kAsinh:
      return Map<T>([](Wider x) { return T(std::asinh(x)); });
    case Opcode::kAtan:
      return Map<T>([](Wider x) { return T(std::atan(x)); });
    case Opcode::kAtan2:
      return Map<T>([](Z y, Z x) { return T(Atan2(y, x)); });
    case Opcode::kAtanh:
      return Map<T>([](Wider x) { return T(std::atanh(x)); });
    case Opcode::kCbrt:
      return Map<T>([](Z x) { return T(Cbrt(x)); });
    case Opcode::kCosh:
      return Map<T>([](Z x) { return T(Cosh(x)); });
    case Opcode::kCosine:
      return Map<T>([](Z x) { return T(Cos(x)); });
    case Opcode::kDivide:
      return Map<T>([](Z x, Z y) { return T(Divide(x, y)); });
    case Opcode::kExp2:
      return Map<T>([](Z x) { return T(Exp2(x)); });
    case Opcode::kExponential:
      return Map<T>([](Z x) { return T(Exp(x)); });
    case Opcode::kExponentialMinusOne:
      return Map<T>([](Z x) { return T(Expm1(x)); });
    case Opcode::kImag:
      return Map<T>([](T x) { return x.imag(); });
    case Opcode::kLog:
      return Map<T>([](Z x) { return T(std::log(x)); });
    case Opcode::kLog2:
      return Map<T>([](Z x) { return T(Log2(x)); });
    case Opcode::kLogPlusOne:
      return Map<T>([](Z x) { return T(Log1p(x)); });
    case Opcode::kLogistic:
      return Map<T>([](Z x) { return T(Logistic(x)); });
    case Opcode::kMaximum:
      return Map<T>([](T x, T y) { return Holds<std::greater_equal<>>(x, y) ? x : y; });
    case Opcode::kMinimum:
      return Map<T>([](T x, T y) { return Holds<std::less_equal<>>(x, y) ? x : y; });
    case Opcode::kMultiply:
      return Map<T>([](T x, T y) { return Multiply(x, y); });
    case Opcode::kNegate:
      return Map<T>(std::negate<T>());
    case Opcode::kPower:
      return Map<T>([](Z x, Z y) { return T(Power(x, y)); });
    case Opcode::kReal:
      return Map<T>([](T x) { return x.real(); });
    case Opcode::kRsqrt:
      return Map<T>([](Z x) { return T(Rsqrt(x)); });
    case Opcode::kSign:
      return Map<T>([](Z x) { return T(eval::Sign(x)); });
    case Opcode::kSine:
      return Map<T>([](Z x) { return T(Sin(x)); });
    case Opcode::kSinh:
      return Map<T>([](Z x) { return T(Sinh(x)); });
    case Opcode::kSqrt:
      return Map<T>([](Wider x) { return T(std::sqrt(x)); });
    case Opcode::kSubtract:
      return Map<T>(std::minus<T>());
    case Opcode::kTan:
      return Map<T>([](Z x) { return T(Tan(x)); });
    case Opcode::kTanh:
      return Map<T>([](Wider x) { return T(std::tanh(x)); });
    default:
      return nullptr;
  }
}

}  // namespace

Loop ArithmeticLoop(Opcode opcode, ElementType type) {
  return WithComputeType(type, [opcode]<typename T>(T) { return LoopOf<T>(opcode); });
}

}  // namespace tilerun::eval
