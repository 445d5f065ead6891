#include "targets/cpu/library/fft_stages.h"

#include <array>
#include <type_traits>
#include <utility>

#include "targets/cpu/library/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/library/fft_stages.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "targets/cpu/library/fft_butterflies-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tilerun::library::HWY_NAMESPACE {
namespace {

template <typename T>
void ScaleParts(T* points, int64_t length, T real, T imag) {
  if (real == 1 && imag == 1) return;
  for (int64_t k = 0; k < length; ++k, points += Point<T>::kSize)
    Point<T>::Load(points).Scaled(real, imag).Store(points);
}

// Copies lines into points, or back if the lines can be written, with a factor on each part.
template <typename T, typename Complex>
void Exchange(const FftLines<Complex>& lines, int64_t length, T* points, T real = 1, T imag = 1) {
  constexpr bool kIsLoad = std::is_const_v<Complex>;
  constexpr int64_t kN = kLanes<T>;
  const hn::ScalableTag<T> d;
  auto* const parts = reinterpret_cast<std::conditional_t<kIsLoad, const T, T>*>(lines.data);
  const int64_t step = 2 * lines.step;
  int64_t starts[kN];
  for (int64_t lane = 0; lane < kN; ++lane) starts[lane] = 2 * lines.starts[lane];

  if (IsRun(lines.starts, kN)) {
    for (int64_t k = 0; k < length; ++k, points += 2 * kN) {
      Point<T> z;
      if constexpr (kIsLoad) {
        hn::LoadInterleaved2(d, parts + starts[0] + k * step, z.re, z.im);
        z.Scaled(real, imag).Store(points);
      } else {
        z = Point<T>::Load(points).Scaled(real, imag);
        hn::StoreInterleaved2(z.re, z.im, d, parts + starts[0] + k * step);
      }
    }
    return;
  }
  if (!kIsLoad) ScaleParts(points, length, real, imag);
  // The parts of contiguous lines are the transpose of the points.
  const int64_t transposed = step == 2 ? length / 2 * 2 : 0;
  if constexpr (kIsLoad) {
    for (int64_t i = 0; i < 2 * transposed; i += kSide<T>)
      TransposeSquares(d, parts + i, starts, points + i * kN, Multiples{kN});
  } else {
    for (int64_t lane = 0; lane < kN; lane += kSide<T>) {
      int64_t i = 0;
      for (; i + kN <= 2 * transposed; i += kN)
        TransposeSquares(d, points + i * kN + lane, Multiples{kN}, parts + i, starts + lane);
      for (; i < 2 * transposed; i += kSide<T>) {
        TransposeSquares(hn::CappedTag<T, kSide<T>>(), points + i * kN + lane, Multiples{kN},
                         parts + i, starts + lane);
      }
    }
  }
  for (int64_t i = 2 * transposed; i < 2 * length; ++i) {
    auto* const part = parts + i / 2 * step + i % 2;
    TILERUN_UNROLL for (int64_t lane = 0; lane < kN; ++lane) {
      if constexpr (kIsLoad) {
        points[i * kN + lane] = part[starts[lane]];
      } else {
        part[starts[lane]] = points[i * kN + lane];
      }
    }
  }
  if (kIsLoad) ScaleParts(points, length, real, imag);
}

// As FftCode::remix, in place and between the ends. The results get a factor on each imaginary
// part.
template <typename T>
void RemixPoints(T* points, const std::complex<T>* factors, int64_t half, T imag) {
  using P = Point<T>;
  for (int64_t k = 1; k <= half / 2; ++k) {
    T* const mirror = points + (half - k) * P::kSize;
    const P a = P::Load(points + k * P::kSize);
    const P b = P::Load(mirror);
    const P even = P(hn::Add(a.re, b.re), hn::Sub(a.im, b.im)).Scaled(0.5, 0.5);
    const P odd = P(hn::Sub(a.re, b.re), hn::Add(a.im, b.im)).Times(factors[k]);
    even.Plus(odd).Scaled(1, imag).Store(points + k * P::kSize);
    even.Minus(odd).Scaled(1, -imag).Store(mirror);
  }
}

template <typename T>
void TransformLanes(const FftLanes<T>& fft) {
  static_assert(kLanes<T> <= kMaxFftLanes);
  using P = Point<T>;
  const int64_t length = fft.plan.length();
  T* points = fft.points;
  T* spare = fft.spare;
  if (fft.mix_inputs == nullptr) {
    Exchange<T>(fft.in, length, points, 1, fft.scales.in_imag);
  } else {
    Exchange(fft.in, length + 1, points);
    const auto first = P::Load(points).re;
    const auto last = P::Load(points + length * P::kSize).re;
    P(hn::Add(first, last), hn::Sub(first, last)).Scaled(0.5, fft.scales.in_imag / 2).Store(points);
    RemixPoints(points, fft.mix_inputs, length, fft.scales.in_imag);
  }
  LinesAhead ahead[2] = {fft.ahead[0], fft.ahead[1]};
  RunStages(fft.plan, points, spare, fft.work, ahead);
  if (fft.factors.data != nullptr) {
    Exchange(fft.factors, length, spare);
    for (int64_t i = 0; i < length * P::kSize; i += P::kSize)
      P::Load(points + i).Times(P::Load(spare + i)).Store(points + i);
  }
  if (fft.unmix_outputs == nullptr)
    return Exchange(fft.out, length, points, fft.scales.out_real, fft.scales.out_imag);
  const P ends = P::Load(points);
  const auto zero = hn::Zero(typename P::Tag());
  P(hn::Add(ends.re, ends.im), zero).Store(points);
  P(hn::Sub(ends.re, ends.im), zero).Store(points + length * P::kSize);
  RemixPoints<T>(points, fft.unmix_outputs, length, 1);
  Exchange(fft.out, length + 1, points);
}

// Visits whole vectors of a range, and then single elements.
template <typename T, typename Visit>
HWY_INLINE void ForEachVector(Range range, const Visit& visit) {
  int64_t k = range.begin;
  for (; k + kLanes<T> <= range.end; k += kLanes<T>) visit(hn::ScalableTag<T>(), k);
  for (; k < range.end; ++k) visit(hn::CappedTag<T, 1>(), k);
}

template <typename D, typename T>
HWY_INLINE std::array<hn::Vec<D>, 2> LoadParts(D d, const std::complex<T>* from) {
  std::array<hn::Vec<D>, 2> parts = {hn::Zero(d), hn::Zero(d)};
  hn::LoadInterleaved2(d, reinterpret_cast<const T*>(from), parts[0], parts[1]);
  return parts;
}

template <typename V>
HWY_INLINE std::array<V, 2> Product(V re, V im, const std::array<V, 2>& by) {
  return {hn::NegMulAdd(im, by[1], hn::Mul(re, by[0])), hn::MulAdd(im, by[0], hn::Mul(re, by[1]))};
}

template <typename T>
void Remix(const std::complex<T>* from, const std::complex<T>* factors, int64_t half, Range places,
           std::complex<T>* to) {
  ForEachVector<T>(places, [&](auto d, int64_t k) HWY_ATTR {
    const int64_t mirror = half - k - static_cast<int64_t>(hn::Lanes(d)) + 1;
    const auto reversed = [&](auto v) HWY_ATTR {
      if constexpr (hn::MaxLanes(decltype(d)()) == 1) {
        return v;
      } else {
        return hn::Reverse(d, v);
      }
    };
    const auto [a_re, a_im] = LoadParts(d, from + k);
    const auto b = LoadParts(d, from + mirror);
    const auto b_re = reversed(b[0]);
    const auto b_im = reversed(b[1]);
    const auto even_re = hn::Mul(hn::Add(a_re, b_re), hn::Set(d, T{0.5}));
    const auto even_im = hn::Mul(hn::Sub(a_im, b_im), hn::Set(d, T{0.5}));
    const auto [odd_re, odd_im] =
        Product(hn::Sub(a_re, b_re), hn::Add(a_im, b_im), LoadParts(d, factors + k));
    hn::StoreInterleaved2(hn::Add(even_re, odd_re), hn::Add(even_im, odd_im), d,
                          reinterpret_cast<T*>(to + k));
    hn::StoreInterleaved2(reversed(hn::Sub(even_re, odd_re)), reversed(hn::Sub(odd_im, even_im)), d,
                          reinterpret_cast<T*>(to + mirror));
  });
}

template <typename T>
void Multiply(const std::complex<T>* from, const std::complex<T>* factors, int64_t count,
              FftScales<T> scales, std::complex<T>* to) {
  ForEachVector<T>({0, count}, [&](auto d, int64_t k) HWY_ATTR {
    const auto z = LoadParts(d, from + k);
    const auto [re, im] =
        Product(z[0], hn::Mul(z[1], hn::Set(d, scales.in_imag)), LoadParts(d, factors + k));
    hn::StoreInterleaved2(hn::Mul(re, hn::Set(d, scales.out_real)),
                          hn::Mul(im, hn::Set(d, scales.out_imag)), d,
                          reinterpret_cast<T*>(to + k));
  });
}

template <typename T>
FftCode<T> CodeFor() {
  return {kLanes<T>, TransformLanes<T>, Remix<T>, Multiply<T>};
}

}  // namespace

FftCode<float> FloatFftCode() { return CodeFor<float>(); }
FftCode<double> DoubleFftCode() { return CodeFor<double>(); }

}  // namespace tilerun::library::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilerun::library {

HWY_EXPORT(FloatFftCode);
HWY_EXPORT(DoubleFftCode);

template <>
FftCode<float> BestFftCode() {
  return HWY_DYNAMIC_DISPATCH(FloatFftCode)();
}

template <>
FftCode<double> BestFftCode() {
  return HWY_DYNAMIC_DISPATCH(DoubleFftCode)();
}

}  // namespace tilerun::library
#endif
