#include "targets/cpu/library/fft_plan.h"

#include <algorithm>
#include <bit>

#include "targets/cpu/library/dft.h"

namespace tilerun::library {
namespace {

// In rising order, since the last stage has no twiddles.
std::vector<int64_t> RadicesOf(int64_t length) {
  const int twos = std::countr_zero(static_cast<uint64_t>(length));
  const int fours = twos % 3 == 2 ? 1 : twos % 3 == 1 && twos > 1 ? 2 : 0;
  std::vector<int64_t> radices(twos == 1 ? 1 : 0, 2);
  radices.insert(radices.end(), fours, 4);
  radices.insert(radices.end(), (twos - 2 * fours) / 3, 8);
  length >>= twos;
  for (int64_t radix = 3; radix * radix <= length; radix += 2) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  if (length > 1) radices.push_back(length);
  std::ranges::sort(radices);
  return radices;
}

double ButterflyCycles(int64_t radix) {
  const auto size = static_cast<double>(radix);
  return radix <= 8 ? 2 + size / 4 : radix <= 13 ? 0.6 * size : 3 + size;
}

// For each element of the prime length.
double ConvolutionCycles(int64_t prime, int64_t length) {
  return 5 + 2 * (1 + FftCycles(length)) * static_cast<double>(length) / static_cast<double>(prime);
}

// Of the convolution that suits a radix, or 0 if its butterfly is quicker.
int64_t ConvolutionLength(int64_t radix) {
  if (radix <= 13) return 0;
  int64_t length = PaddedLength(radix);
  if (LargestPrimeFactor(radix - 1) <= kMaxFftRadix &&
      ConvolutionCycles(radix, radix - 1) < ConvolutionCycles(radix, length)) {
    length = radix - 1;
  }
  return radix <= kMaxFftRadix && ButterflyCycles(radix) < ConvolutionCycles(radix, length)
             ? 0
             : length;
}

std::vector<int32_t> PowersOfAGenerator(int64_t prime) {
  std::vector<int32_t> powers;
  for (int64_t generator = 2; std::ssize(powers) + 1 < prime; ++generator) {
    powers = {1};
    for (int64_t power = generator; power != 1; power = power * generator % prime)
      powers.push_back(static_cast<int32_t>(power));
  }
  return powers;
}

template <typename T>
std::vector<std::complex<T>> AsFilter(std::vector<std::complex<double>> taps) {
  Dft<double>::Plan({1, std::ssize(taps), 1}, /*inverse=*/false)->Run(taps.data(), taps.data());
  std::vector<std::complex<T>> filter;
  filter.reserve(taps.size());
  for (const std::complex<double> z : taps)
    filter.emplace_back(z / static_cast<double>(taps.size()));
  return filter;
}

}  // namespace

template <typename T>
FftPlan<T>::FftPlan(int64_t length) {
  const RootsOfUnity exact(length);
  for (int64_t k = 0; k < length; ++k) roots.emplace_back(exact[k]);
  for (const int64_t radix : RadicesOf(length)) {
    Stage& stage = stages.emplace_back(Stage{static_cast<int>(radix), nullptr});
    const int64_t convolved = ConvolutionLength(radix);
    if (convolved == 0) continue;
    stage.convolution = std::make_unique<PrimeConvolution<T>>(stage.radix, convolved);
    work_length = std::max(work_length, convolved + stage.convolution->plan.work_length);
  }
}

template <typename T>
PrimeConvolution<T>::PrimeConvolution(int prime, int64_t length) : plan(length) {
  if (length >= prime) {
    MakeChirp(prime, length, chirp, filter);
    return;
  }
  powers = PowersOfAGenerator(prime);
  const RootsOfUnity roots(prime);
  std::vector<std::complex<double>> taps(length);
  for (int64_t i = 0; i < length; ++i) taps[i] = roots[powers[(length - i) % length]];
  filter = AsFilter<T>(std::move(taps));
}

int64_t LargestPrimeFactor(int64_t n) {
  int64_t largest = std::min<int64_t>(n, 2);
  for (const int64_t radix : RadicesOf(n)) largest = radix % 2 == 1 ? radix : largest;
  return largest;
}

int64_t PaddedLength(int64_t length) {
  const auto cycles = [](int64_t padded) {
    return (2 + FftCycles(padded)) * static_cast<double>(padded);
  };
  int64_t best = 0;
  for (int64_t padded : {1, 3, 5, 7, 9, 15, 21, 25, 27, 35, 45}) {
    while (padded < 2 * length - 1) padded *= 2;
    if (best == 0 || cycles(padded) < cycles(best)) best = padded;
  }
  return best;
}

double FftCycles(int64_t length) {
  double cycles = 0;
  for (const int64_t radix : RadicesOf(length)) {
    const int64_t convolved = ConvolutionLength(radix);
    cycles += convolved == 0 ? ButterflyCycles(radix) : ConvolutionCycles(radix, convolved);
  }
  return cycles;
}

template <typename T>
void MakeChirp(int64_t length, int64_t padded, std::vector<std::complex<T>>& chirp,
               std::vector<std::complex<T>>& filter) {
  const RootsOfUnity roots(2 * length);
  std::vector<std::complex<double>> taps(padded);
  for (int64_t k = 0, square = 0; k < length; ++k) {
    chirp.emplace_back(roots[square]);
    taps[k] = taps[k == 0 ? 0 : padded - k] = std::conj(roots[square]);
    square = (square + 2 * k + 1) % (2 * length);
  }
  filter = AsFilter<T>(std::move(taps));
}

template struct FftPlan<float>;
template struct FftPlan<double>;
template void MakeChirp(int64_t, int64_t, std::vector<std::complex<float>>&,
                        std::vector<std::complex<float>>&);
template void MakeChirp(int64_t, int64_t, std::vector<std::complex<double>>&,
                        std::vector<std::complex<double>>&);

}  // namespace tilerun::library
