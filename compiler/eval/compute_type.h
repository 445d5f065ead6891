// Arithmetic is written for nine compute types. Every other element type widens exactly into one
// of them, and the result of each op is narrowed again.
#pragma once

#include <bit>
#include <complex>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "base/element_type.h"
#include "base/status.h"

namespace tilerun::eval {

using Pred = uint8_t;  // Compilers vectorise this better than bool.

template <typename T>
concept Integer = std::integral<T> && !std::same_as<T, Pred>;
template <typename T>
concept Complex = std::same_as<T, std::complex<float>> || std::same_as<T, std::complex<double>>;

constexpr ElementType ComputeType(ElementType type) {
  if (IsSigned(type) && type < ElementType::kS32) return ElementType::kS32;
  if (IsUnsigned(type) && type < ElementType::kU32) return ElementType::kU32;
  if (IsFloat(type) && type != ElementType::kF64) return ElementType::kF32;
  return type;
}

// Calls `body` with a zero of the C++ type in which `type` is computed.
template <typename Body>
auto WithComputeType(ElementType type, Body body) {
  switch (ComputeType(type)) {
    case ElementType::kPred:
      return body(Pred{});
    case ElementType::kS32:
      return body(int32_t{});
    case ElementType::kS64:
      return body(int64_t{});
    case ElementType::kU32:
      return body(uint32_t{});
    case ElementType::kU64:
      return body(uint64_t{});
    case ElementType::kF32:
      return body(float{});
    case ElementType::kF64:
      return body(double{});
    case ElementType::kC64:
      return body(std::complex<float>{});
    case ElementType::kC128:
      return body(std::complex<double>{});
    default:
      TILERUN_UNREACHABLE("a token has no value");
  }
}

// Widened elements pass through the stack, this many at a time.
inline constexpr int64_t kChunkElements = 256;
struct Chunk {
  alignas(16) std::byte bytes[kChunkElements * sizeof(std::complex<double>)];
};

// The plain product. That of std::complex calls a library to rescue infinities; XLA's does not.
template <typename T>
T Multiply(T x, T y) {
  if constexpr (Complex<T>) {
    return {x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()};
  } else {
    return x * y;
  }
}

// Orders complex numbers by their real parts, then by their imaginary parts.
template <typename Relation, typename T>
bool Holds(T x, T y) {
  if constexpr (Complex<T>) {
    return x.real() == y.real() ? Relation()(x.imag(), y.imag()) : Relation()(x.real(), y.real());
  } else {
    return Relation()(x, y);
  }
}

// An integer that orders floats as -NaN < -infinity < -0 < 0 < infinity < NaN.
template <std::floating_point T>
auto TotalOrderKey(T x) {
  using Key = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  const auto bits = std::bit_cast<Key>(x);
  return bits < 0 ? bits ^ std::numeric_limits<Key>::max() : bits;
}

}  // namespace tilerun::eval
