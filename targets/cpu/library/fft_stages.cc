#include "targets/cpu/library/fft_stages.h"

#include <array>
#include <type_traits>
#include <utility>

#include "targets/cpu/library/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/library/fft_stages.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "targets/cpu/library/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tilerun::library::HWY_NAMESPACE {
namespace {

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
#pragma GCC unroll 2
  for (int j = 1; j <= radix / 2; ++j) {
    sums[j - 1] = x[j].Plus(x[radix - j]);
    differences[j - 1] = x[j].Minus(x[radix - j]);
    x[0] = x[0].Plus(sums[j - 1]);
  }
#pragma GCC unroll 2
  for (int k = 1; k <= radix / 2; ++k) {
    Point<T> even = first;
    Point<T> odd = {zero, zero};
    int power = 0;
#pragma GCC unroll 2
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
  } else {
    OddButterfly<T, kRadix>(x, radix, roots);
  }
}

// One stage of Stockham's algorithm, which turns `count` interleaved transforms into `radix` times
// as many shorter ones. kRadix is 0 for the radices that are not unrolled.
template <typename T, int kRadix>
void RunStage(std::span<const std::complex<T>> roots, int any_radix, int64_t count, const T* from,
              T* to) {
  constexpr int kMaxRadix = kRadix != 0 ? kRadix : kMaxFftRadix;
  constexpr int64_t kSize = Point<T>::kSize;
  const int radix = kRadix != 0 ? kRadix : any_radix;
  const int64_t span = std::ssize(roots) / radix;
  std::complex<T> radix_roots[kMaxRadix];
  for (int j = 0; j < radix; ++j) radix_roots[j] = roots[j * span];

  for (int64_t start = 0; start < span; start += count) {
    for (int64_t q = 0; q < count; ++q) {
      Point<T> x[kMaxRadix];
#pragma GCC unroll 5
      for (int j = 0; j < radix; ++j) x[j] = Point<T>::Load(from + (start + q + j * span) * kSize);
      Butterfly<T, kRadix>(x, radix, radix_roots);
#pragma GCC unroll 5
      for (int j = 0; j < radix; ++j) {
        const Point<T> y = j == 0 || start == 0 ? x[j] : x[j].Times(roots[j * start]);
        y.Store(to + (start * radix + j * count + q) * kSize);
      }
    }
  }
}

// Copies lines into points, or back if the lines can be written.
template <typename T, typename Complex>
void Exchange(const FftLines<Complex>& lines, int64_t length, T* points) {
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
        z.Store(points);
      } else {
        z = Point<T>::Load(points);
        hn::StoreInterleaved2(z.re, z.im, d, parts + starts[0] + k * step);
      }
    }
    return;
  }
  // The parts of contiguous lines are the transpose of the points.
  const int64_t transposed = step == 2 ? length / 2 * 2 : 0;
  if constexpr (kIsLoad) {
    for (int64_t i = 0; i < 2 * transposed; i += kSide<T>)
      TransposeSquares(d, parts + i, starts, points + i * kN, Multiples{kN});
  } else {
    for (int64_t lane = 0; lane < kN; lane += kSide<T>) {
      for (int64_t i = 0; i < 2 * transposed; i += kSide<T>) {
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
}

template <typename T>
void ScaleParts(T* points, int64_t length, T real, T imag) {
  const hn::ScalableTag<T> d;
  if (real == 1 && imag == 1) return;
  for (int64_t k = 0; k < length; ++k, points += Point<T>::kSize) {
    const auto z = Point<T>::Load(points);
    Point<T>{hn::Mul(z.re, hn::Set(d, real)), hn::Mul(z.im, hn::Set(d, imag))}.Store(points);
  }
}

template <typename T>
void TransformLanes(const FftLanes<T>& fft) {
  static_assert(kLanes<T> <= kMaxFftLanes);
  const int64_t length = std::ssize(fft.roots);
  T* points = fft.points;
  T* spare = fft.spare;
  Exchange(fft.in, length, points);
  ScaleParts<T>(points, length, 1, fft.scales.in_imag);
  int64_t count = 1;
  for (const int radix : fft.radices) {
    const auto run = radix == 4   ? RunStage<T, 4>
                     : radix == 2 ? RunStage<T, 2>
                     : radix == 3 ? RunStage<T, 3>
                     : radix == 5 ? RunStage<T, 5>
                                  : RunStage<T, 0>;
    run(fft.roots, radix, count, points, spare);
    count *= radix;
    std::swap(points, spare);
  }
  if (fft.factors.data != nullptr) {
    Exchange(fft.factors, length, spare);
    for (int64_t i = 0; i < length * Point<T>::kSize; i += Point<T>::kSize) {
      Point<T>::Load(points + i).Times(Point<T>::Load(spare + i)).Store(points + i);
    }
  }
  ScaleParts(points, length, fft.scales.out_real, fft.scales.out_imag);
  Exchange(fft.out, length, points);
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
