// Arithmetic that is written once for real and complex numbers.
#pragma once

#include <cmath>
#include <complex>
#include <type_traits>

namespace tilerun::library {

template <typename T>
using RealOf = decltype(std::real(T()));

template <typename T>
inline constexpr bool kIsComplex = !std::is_floating_point_v<T>;

template <typename T>
T Conjugate(T x) {
  if constexpr (kIsComplex<T>) return std::conj(x);
  return x;
}

// The product, without the standard one's slow search for infinities among NaNs.
template <typename T>
T Times(T x, T y) {
  if constexpr (kIsComplex<T>) {
    return {x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()};
  }
  return x * y;
}

// The measure by which LAPACK chooses pivots.
template <typename T>
RealOf<T> Magnitude(T x) {
  if constexpr (kIsComplex<T>) return std::abs(x.real()) + std::abs(x.imag());
  return std::abs(x);
}

}  // namespace tilerun::library
