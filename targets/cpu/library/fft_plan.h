// The stages of a forward transform of one length, for fft_stages.h. T is float or double.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <vector>

namespace tilerun::library {

// A butterfly takes the square of its radix, so larger primes are convolutions.
inline constexpr int kMaxFftRadix = 23;

template <typename T>
struct PrimeConvolution;

template <typename T>
struct FftPlan {
  struct Stage {
    int radix;                                         // 2, 4, 8 or an odd prime.
    std::unique_ptr<PrimeConvolution<T>> convolution;  // Null for a butterfly.
  };

  explicit FftPlan(int64_t length);

  int64_t length() const { return std::ssize(roots); }

  std::vector<Stage> stages;
  std::vector<std::complex<T>> roots;  // exp(-2 pi i k / length), for each k.
  int64_t work_length = 0;             // Of the longest convolution.
};

// A transform of prime length as a cyclic convolution, which is two transforms of a better length.
// Rader's takes all but the first element, in the order of the powers of a generator. Bluestein's
// multiplies them all by a chirp, and can be padded.
template <typename T>
struct PrimeConvolution {
  PrimeConvolution(int prime, int64_t length);

  FftPlan<T> plan;
  std::vector<std::complex<T>> filter;  // Transformed, and divided by the length.
  std::vector<int32_t> powers;          // Empty for Bluestein's.
  std::vector<std::complex<T>> chirp;   // Empty for Rader's.
};

int64_t LargestPrimeFactor(int64_t n);

// The quickest length for Bluestein's convolution, for a transform of `length`.
int64_t PaddedLength(int64_t length);

// An estimate for each element of a line, in lanes.
double FftCycles(int64_t length);

// Bluestein's chirp, and the filter of a convolution of `padded` elements.
template <typename T>
void MakeChirp(int64_t length, int64_t padded, std::vector<std::complex<T>>& chirp,
               std::vector<std::complex<T>>& filter);

}  // namespace tilerun::library
