// Complex discrete Fourier transforms of any length in O(n log n). T is float or double.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <vector>

#include "targets/cpu/library/ranges.h"

namespace tilerun::library {

// Along the middle dimension of a dense array of [outer, length, inner], none of them 0.
struct DftShape {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

template <typename T>
class Dft {
 public:
  using Complex = std::complex<T>;

  // An inverse is divided by the length.
  static std::unique_ptr<Dft> Plan(DftShape shape, bool inverse);

  // Between real lines of 2 * `half` elements, seen as complex ones, and their spectra of half + 1.
  // Null unless each lane of a vector can take a line.
  static std::unique_ptr<Dft> PlanReal(int64_t lines, int64_t half, bool inverse);

  virtual ~Dft() = default;

  // `in` may be `out`. Several threads may call at once.
  virtual void Run(const Complex* in, Complex* out) const = 0;
};

// Covers lines with calls of `body`, in parallel where that pays, and long ones in several pieces.
inline void ForEachPiece(int64_t lines, int64_t length,
                         absl::FunctionRef<void(int64_t line, Range piece)> body) {
  constexpr int64_t kPiece = 4096;
  const int64_t pieces = CeilDiv(length, kPiece);
  ForEachRange(lines * pieces, 2 * static_cast<double>(std::min(length, kPiece)), [&](Range some) {
    for (int64_t i = some.begin; i < some.end; ++i) {
      const int64_t first = i % pieces * kPiece;
      body(i / pieces, {first, std::min(first + kPiece, length)});
    }
  });
}

// exp(-2 pi i k / n) for k from 0 to n - 1, each a product of two from short tables.
class RootsOfUnity {
 public:
  explicit RootsOfUnity(int64_t n);

  std::complex<double> operator[](int64_t k) const;

 private:
  int fine_bits_;
  std::vector<std::complex<long double>> fine_, coarse_;
};

// For FftCode::remix.
template <typename T>
std::vector<std::complex<T>> RemixFactors(int64_t half, bool inverse) {
  const RootsOfUnity roots(2 * half);
  std::vector<std::complex<T>> factors;
  for (int64_t k = 0; k <= half / 2; ++k) {
    const std::complex<T> root(roots[k]);
    factors.emplace_back(root.imag() / 2, (inverse ? root.real() : -root.real()) / 2);
  }
  return factors;
}

}  // namespace tilerun::library
