// The vector code of the FFT: one transform in each lane, so no stage needs a shuffle.
#pragma once

#include <complex>
#include <cstdint>

#include "targets/cpu/library/fft_plan.h"
#include "targets/cpu/library/ranges.h"

namespace tilerun::library {

inline constexpr int kMaxFftLanes = 16;

// Element k of a lane's line is at data[starts[lane] + k * step]. Lanes may repeat a line.
template <typename Complex>
struct FftLines {
  Complex* data;
  int64_t step;
  int64_t starts[kMaxFftLanes];
};

// An inverse is a forward transform between two conjugations. These factors on the parts of each
// input and output make those, and the division.
template <typename T>
struct FftScales {
  T in_imag = 1;
  T out_real = 1;
  T out_imag = 1;
};

// Evenly spaced cache lines, to fetch while the stages compute.
struct LinesAhead {
  uintptr_t next = 0;
  uintptr_t last = 0;
  uintptr_t step = 0;
};

// Forward transforms. All of `in` is read before any of `out` is written.
template <typename T>
struct FftLanes {
  using Complex = std::complex<T>;

  const FftPlan<T>& plan;
  FftScales<T> scales;
  FftLines<const Complex> in;
  FftLines<const Complex> factors;  // Unless its data is null, multiplies the outputs.
  FftLines<Complex> out;
  // At most one is not null. They are for `remix`, and that side has one element more.
  const Complex* mix_inputs = nullptr;
  const Complex* unmix_outputs = nullptr;
  LinesAhead ahead[2] = {};  // Of `out`, and of the next `in`.

  // Two vectors make a point. The first two have room for a line of points and one more, and the
  // third for twice the plan's work_length.
  T* points = nullptr;
  T* spare = nullptr;
  T* work = nullptr;
};

template <typename T>
struct FftCode {
  int64_t lanes;
  void (*transform)(const FftLanes<T>&);

  // A real line of 2 * `half` is transformed as `half` complex numbers, whose spectrum mixes those
  // of its even and odd elements. This unmixes them or mixes them at each k of `places`, and at
  // half - k.
  void (*remix)(const std::complex<T>* from, const std::complex<T>* factors, int64_t half,
                Range places, std::complex<T>* to);

  // to[k] = from[k] * factors[k], with `scales` before and after.
  void (*multiply)(const std::complex<T>* from, const std::complex<T>* factors, int64_t count,
                   FftScales<T> scales, std::complex<T>* to);
};

template <typename T>
FftCode<T> BestFftCode();
template <>
FftCode<float> BestFftCode();
template <>
FftCode<double> BestFftCode();

}  // namespace tilerun::library
