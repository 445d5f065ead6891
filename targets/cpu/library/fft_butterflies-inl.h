// The stages of an FftPlan, on points that lie in the cache.
//
// Compiled once for each instruction set, hence Highway's toggling guard.
#if defined(TILERUN_KERNELS_FFT_BUTTERFLIES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TILERUN_KERNELS_FFT_BUTTERFLIES_INL_H_
#undef TILERUN_KERNELS_FFT_BUTTERFLIES_INL_H_
#else
#define TILERUN_KERNELS_FFT_BUTTERFLIES_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <bit>
#include <numbers>
#include <utility>

#include "targets/cpu/library/fft_stages.h"
#include "targets/cpu/library/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tilerun::library::HWY_NAMESPACE {

// One element of every line: a vector of real parts, then one of imaginary parts.
template <typename T>
struct Point {
  using Tag = hn::ScalableTag<T>;
  static constexpr int64_t kSize = 2 * kLanes<T>;

  // GCC compiles an implicit constructor for the wrong instruction set.
  HWY_INLINE Point() {}
  HWY_INLINE Point(hn::Vec<Tag> real, hn::Vec<Tag> imag) : re(real), im(imag) {}

  static HWY_INLINE Point Load(const T* at) {
    return {hn::Load(Tag(), at), hn::Load(Tag(), at + kLanes<T>)};
  }
  HWY_INLINE void Store(T* at) const {
    hn::Store(re, Tag(), at);
    hn::Store(im, Tag(), at + kLanes<T>);
  }

  HWY_INLINE Point Plus(const Point& z) const { return {hn::Add(re, z.re), hn::Add(im, z.im)}; }
  HWY_INLINE Point Minus(const Point& z) const { return {hn::Sub(re, z.re), hn::Sub(im, z.im)}; }
  HWY_INLINE Point PlusI(const Point& z) const { return {hn::Sub(re, z.im), hn::Add(im, z.re)}; }
  HWY_INLINE Point MinusI(const Point& z) const { return {hn::Add(re, z.im), hn::Sub(im, z.re)}; }
  HWY_INLINE Point PlusScaled(const Point& z, T scale) const {
    const auto s = hn::Set(Tag(), scale);
    return {hn::MulAdd(z.re, s, re), hn::MulAdd(z.im, s, im)};
  }
  HWY_INLINE Point Scaled(T real, T imag) const {
    return {hn::Mul(re, hn::Set(Tag(), real)), hn::Mul(im, hn::Set(Tag(), imag))};
  }
  HWY_INLINE Point Times(const Point& z) const {
    return {hn::NegMulAdd(im, z.im, hn::Mul(re, z.re)), hn::MulAdd(re, z.im, hn::Mul(im, z.re))};
  }
  HWY_INLINE Point Times(const std::complex<T>& z) const {
    return Times(Point{hn::Set(Tag(), z.real()), hn::Set(Tag(), z.imag())});
  }

  hn::Vec<Tag> re;
  hn::Vec<Tag> im;
};

// The DFT of an odd number of points, in place. Points j and radix - j meet conjugate roots, so
// their sum needs only cosines and their difference only sines.
template <typename T, int kRadix>
HWY_INLINE void OddButterfly(Point<T>* x, int any_radix, const std::complex<T>* roots) {
  const int radix = kRadix != 0 ? kRadix : any_radix;
  const auto zero = hn::Zero(typename Point<T>::Tag());
  constexpr int kMaxPairs = (kRadix != 0 ? kRadix : kMaxFftRadix) / 2;
  Point<T> sums[kMaxPairs];
  Point<T> differences[kMaxPairs];
  const Point<T> first = x[0];
#pragma GCC unroll 6
  for (int j = 1; j <= radix / 2; ++j) {
    sums[j - 1] = x[j].Plus(x[radix - j]);
    differences[j - 1] = x[j].Minus(x[radix - j]);
    x[0] = x[0].Plus(sums[j - 1]);
  }
#pragma GCC unroll 6
  for (int k = 1; k <= radix / 2; ++k) {
    Point<T> even = first;
    Point<T> odd = {zero, zero};
    int power = 0;
#pragma GCC unroll 6
    for (int j = 0; j < radix / 2; ++j) {
      power += power + k < radix ? k : k - radix;
      even = even.PlusScaled(sums[j], roots[power].real());
      odd = odd.PlusScaled(differences[j], roots[power].imag());
    }
    x[k] = even.PlusI(odd);
    x[radix - k] = even.MinusI(odd);
  }
}

template <typename T, int kRadix>
HWY_INLINE void Butterfly(Point<T>* x, int radix, const std::complex<T>* roots) {
  if constexpr (kRadix == 2) {
    const Point<T> first = x[0];
    x[0] = first.Plus(x[1]);
    x[1] = first.Minus(x[1]);
  } else if constexpr (kRadix == 4) {
    const Point<T> even_sum = x[0].Plus(x[2]);
    const Point<T> even_difference = x[0].Minus(x[2]);
    const Point<T> odd_sum = x[1].Plus(x[3]);
    const Point<T> odd_difference = x[1].Minus(x[3]);
    x[0] = even_sum.Plus(odd_sum);
    x[1] = even_difference.MinusI(odd_difference);
    x[2] = even_sum.Minus(odd_sum);
    x[3] = even_difference.PlusI(odd_difference);
  } else if constexpr (kRadix == 8) {
    Point<T> even[4] = {x[0], x[2], x[4], x[6]};
    Point<T> odd[4] = {x[1], x[3], x[5], x[7]};
    Butterfly<T, 4>(even, 4, roots);
    Butterfly<T, 4>(odd, 4, roots);
    constexpr T kRootOfHalf = std::numbers::sqrt2_v<T> / 2;
    const Point<T> first = odd[1].MinusI(odd[1]);
    const Point<T> third = odd[3].PlusI(odd[3]);
    x[0] = even[0].Plus(odd[0]);
    x[4] = even[0].Minus(odd[0]);
    x[1] = even[1].PlusScaled(first, kRootOfHalf);
    x[5] = even[1].PlusScaled(first, -kRootOfHalf);
    x[2] = even[2].MinusI(odd[2]);
    x[6] = even[2].PlusI(odd[2]);
    x[3] = even[3].PlusScaled(third, -kRootOfHalf);
    x[7] = even[3].PlusScaled(third, kRootOfHalf);
  } else {
    OddButterfly<T, kRadix>(x, radix, roots);
  }
}

// One stage of Stockham's algorithm, which turns `count` interleaved transforms into `radix` times
// as many shorter ones.
template <typename T>
struct StageRun {
  const FftPlan<T>& plan;
  const typename FftPlan<T>::Stage& stage;
  int64_t count;
  const T* from;
  T* to;
};

// Another core may hold a line that is about to be written, and must give it up.
HWY_INLINE void FetchToWrite(const void* line) {
#if HWY_ARCH_X86
  asm("prefetchw (%0)" : : "r"(line));  // A CPU that lacks it does nothing.
#else
  __builtin_prefetch(line, 1);
#endif
}

HWY_INLINE void FetchSome(LinesAhead& out, LinesAhead& in, int count) {
  TILERUN_UNROLL for (int i = 0; i < count; ++i) {
    FetchToWrite(std::bit_cast<const void*>(out.next + i * out.step));
    __builtin_prefetch(std::bit_cast<const void*>(in.next + i * in.step), 0, 2);
  }
  out.next += count * out.step;
  in.next += count * in.step;
}

// kRadix is 0 for the radices that are not unrolled.
template <typename T, int kRadix>
void RunButterflies(const StageRun<T>& run, LinesAhead* lines) {
  constexpr int kMaxRadix = kRadix != 0 ? kRadix : kMaxFftRadix;
  constexpr int64_t kSize = Point<T>::kSize;
  const int radix = kRadix != 0 ? kRadix : run.stage.radix;
  const std::complex<T>* const roots = run.plan.roots.data();
  const int64_t span = run.plan.length() / radix;
  const int64_t count = run.count;
  std::complex<T> radix_roots[kMaxRadix];
  for (int j = 0; j < radix; ++j) radix_roots[j] = roots[j * span];

  const T* from = run.from;
  T* to = run.to;
  for (int64_t start = 0; start < span; start += count, to += (radix - 1) * count * kSize) {
    for (int64_t q = 0; q < count; ++q, from += kSize, to += kSize) {
      if (lines != nullptr && lines[0].next < lines[0].last)
        FetchSome(lines[0], lines[1], (kMaxRadix + 2) / 3);
      Point<T> x[kMaxRadix];
      TILERUN_UNROLL for (int j = 0; j < radix; ++j) x[j] = Point<T>::Load(from + j * span * kSize);
      Butterfly<T, kRadix>(x, radix, radix_roots);
      if (start == 0) {
        TILERUN_UNROLL for (int j = 0; j < radix; ++j) x[j].Store(to + j * count * kSize);
        continue;
      }
      x[0].Store(to);
      TILERUN_UNROLL for (int j = 1; j < radix; ++j) {
        x[j].Times(roots[j * start]).Store(to + j * count * kSize);
      }
    }
  }
}

// Leaves the result in `points`, which it may swap with `spare`.
template <typename T>
void RunStages(const FftPlan<T>& plan, T*& points, T*& spare, T* work, LinesAhead* lines = nullptr);

// A second forward transform is the inverse, in reverse order.
template <typename T>
void RunConvolutions(const StageRun<T>& run, T* work) {
  using P = Point<T>;
  const PrimeConvolution<T>& convolution = *run.stage.convolution;
  const int64_t prime = run.stage.radix;
  const int64_t length = convolution.plan.length();
  const int64_t span = run.plan.length() / prime;
  const bool is_raders = convolution.chirp.empty();
  T* points = work;
  T* spare = work + length * P::kSize;
  T* const inner_work = spare + length * P::kSize;
  for (int64_t butterfly = 0; butterfly < span; ++butterfly) {
    const int64_t q = butterfly % run.count;
    const int64_t start = butterfly - q;
    const T* const from = run.from + butterfly * P::kSize;
    T* const to = run.to + (start * prime + q) * P::kSize;
    const auto store = [&](int64_t j, const P& y) HWY_ATTR {
      (start == 0 ? y : y.Times(run.plan.roots[j * start])).Store(to + j * run.count * P::kSize);
    };

    if (is_raders) {
      for (int64_t i = 0; i < length; ++i)
        P::Load(from + convolution.powers[i] * span * P::kSize).Store(points + i * P::kSize);
    } else {
      for (int64_t i = 0; i < prime; ++i)
        P::Load(from + i * span * P::kSize)
            .Times(convolution.chirp[i])
            .Store(points + i * P::kSize);
      std::fill(points + prime * P::kSize, points + length * P::kSize, T{0});
    }
    RunStages(convolution.plan, points, spare, inner_work);
    if (is_raders) P::Load(from).Plus(P::Load(points)).Store(to);
    for (int64_t i = 0; i < length; ++i)
      P::Load(points + i * P::kSize).Times(convolution.filter[i]).Store(points + i * P::kSize);
    if (is_raders) P::Load(from).Plus(P::Load(points)).Store(points);
    RunStages(convolution.plan, points, spare, inner_work);
    if (is_raders) {
      for (int64_t i = 0; i < length; ++i)
        store(convolution.powers[i], P::Load(points + i * P::kSize));
    } else {
      P::Load(points).Store(to);
      for (int64_t j = 1; j < prime; ++j)
        store(j, P::Load(points + (length - j) * P::kSize).Times(convolution.chirp[j]));
    }
  }
}

template <typename T>
void RunStages(const FftPlan<T>& plan, T*& points, T*& spare, T* work, LinesAhead* lines) {
  int64_t count = 1;
  for (const auto& stage : plan.stages) {
    const int radix = stage.radix;
    const auto butterflies = radix == 8    ? RunButterflies<T, 8>
                             : radix == 4  ? RunButterflies<T, 4>
                             : radix == 2  ? RunButterflies<T, 2>
                             : radix == 3  ? RunButterflies<T, 3>
                             : radix == 5  ? RunButterflies<T, 5>
                             : radix == 7  ? RunButterflies<T, 7>
                             : radix == 11 ? RunButterflies<T, 11>
                             : radix == 13 ? RunButterflies<T, 13>
                                           : RunButterflies<T, 0>;
    const StageRun<T> run = {plan, stage, count, points, spare};
    stage.convolution ? RunConvolutions(run, work) : butterflies(run, lines);
    count *= radix;
    std::swap(points, spare);
  }
}

}  // namespace tilerun::library::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
