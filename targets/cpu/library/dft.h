// Complex discrete Fourier transforms of any length in O(n log n). T is float or double.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <vector>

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

  virtual ~Dft() = default;

  // `in` may be `out`. Several threads may call at once.
  virtual void Run(const Complex* in, Complex* out) const = 0;
};

// exp(-2 pi i k / n) for k from 0 to n - 1, each a product of two from short tables.
class RootsOfUnity {
 public:
  explicit RootsOfUnity(int64_t n);

  std::complex<double> operator[](int64_t k) const;

 private:
  int fine_bits_;
  std::vector<std::complex<long double>> fine_, coarse_;
};

// The product, without the standard one's slow search for infinities among NaNs.
template <typename T>
std::complex<T> Times(std::complex<T> a, std::complex<T> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

}  // namespace tilerun::library
