#include "targets/cpu/library/dense/lines.h"

#include <algorithm>
#include <tuple>

#include "targets/cpu/library/dense/matrix.h"
#include "targets/cpu/library/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/library/dense/lines.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "targets/cpu/library/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tilerun::library::HWY_NAMESPACE {
namespace {

// A complex number takes two lanes. A line that does not end with a whole vector ends with one that
// overlaps the one before.
template <typename T>
struct LineOps {
  using Real = RealOf<T>;
  // Wider ones would leave more short lines to plain loops, and these all wait for their loads.
  using Tag = hn::CappedTag<Real, 32 / sizeof(Real)>;
  using Vector = hn::Vec<Tag>;
  static constexpr int64_t kParts = kIsComplex<T> ? 2 : 1;
  static constexpr int64_t kWidth = hn::MaxLanes(Tag()) / kParts;  // In elements. It may be 0.

  static HWY_INLINE Vector Load(const T* at) {
    return hn::LoadU(Tag(), reinterpret_cast<const Real*>(at));
  }
  static HWY_INLINE void Store(Vector v, T* at) {
    hn::StoreU(v, Tag(), reinterpret_cast<Real*>(at));
  }
  static HWY_INLINE Vector ZeroFirst(int64_t count, Vector v) {
    return hn::IfThenZeroElse(hn::FirstN(Tag(), count * kParts), v);
  }
  static HWY_INLINE Vector SwapParts(Vector v) {
#if HWY_TARGET == HWY_SCALAR
    return v;
#else
    return hn::Reverse2(Tag(), v);
#endif
  }
  static HWY_INLINE Vector Pairs(Real first, Real second) {
    return hn::OddEven(hn::Set(Tag(), second), hn::Set(Tag(), first));
  }
  static HWY_INLINE T At(const Lines<T>& x, int64_t k, int64_t i) {
    const T element = x.first[k * x.step + i];
    return x.is_conjugated ? Conjugate(element) : element;
  }

  template <int kCount>
  static HWY_INLINE void SubtractVectors(T* y, int64_t i, const Lines<T>& x, const T* factors,
                                         int64_t skipped = 0) {
    const Tag d;
    Vector by_real[kCount];
    Vector by_imag[kCount];
    TILERUN_UNROLL for (int v = 0; v < kCount; ++v) by_real[v] = by_imag[v] = hn::Zero(d);
    const T* line = x.first + i;
    for (int64_t k = 0; k < x.count; ++k, line += x.step) {
      TILERUN_UNROLL for (int v = 0; v < kCount; ++v) {
        const Vector z = Load(line + v * kWidth);
        by_real[v] = hn::MulAdd(z, hn::Set(d, std::real(factors[k])), by_real[v]);
        if constexpr (kIsComplex<T>)
          by_imag[v] = hn::MulAdd(z, hn::Set(d, factors[k].imag()), by_imag[v]);
      }
    }
    TILERUN_UNROLL for (int v = 0; v < kCount; ++v) {
      Vector sum = by_real[v];
      if constexpr (kIsComplex<T>) {
        const Real sign = x.is_conjugated ? -1 : 1;
        sum = hn::MulAdd(SwapParts(by_imag[v]), Pairs(-sign, 1), hn::Mul(sum, Pairs(1, sign)));
      }
      if (skipped > 0) sum = ZeroFirst(skipped, sum);
      Store(hn::Sub(Load(y + i + v * kWidth), sum), y + i + v * kWidth);
    }
  }

  static void Subtract(T* y, int64_t n, Lines<T> x, const T* factors) {
    if (kWidth == 0 || n < kWidth) {
      for (int64_t i = 0; i < n; ++i) {
        T sum = 0;
        for (int64_t k = 0; k < x.count; ++k) sum += Times(At(x, k, i), factors[k]);
        y[i] -= sum;
      }
      return;
    }
    // The CPU fetches ahead along only so many lines.
    const int64_t at_once = x.count <= 16 ? 16 : 8;
    for (int64_t left = x.count; left > 0; left -= at_once) {
      x.count = std::min(left, at_once);
      int64_t i = 0;
      for (; i + 4 * kWidth <= n; i += 4 * kWidth) SubtractVectors<4>(y, i, x, factors);
      for (; i + kWidth <= n; i += kWidth) SubtractVectors<1>(y, i, x, factors);
      if (i < n) SubtractVectors<1>(y, n - kWidth, x, factors, kWidth - (n - i));
      x.first += x.count * x.step;
      factors += x.count;
    }
  }

  // Each line has two vectors of sums: for alternate vectors if real, else for the two ways of
  // pairing the parts.
  template <int kCount>
  static HWY_INLINE void SubtractSomeDots(T* sums, int64_t step, const Lines<T>& x, int64_t first,
                                          const T* y, int64_t n) {
    const Tag d;
    const T* lines = x.first + first * x.step;
    Vector straight[kCount];
    Vector other[kCount];
    TILERUN_UNROLL for (int k = 0; k < kCount; ++k) straight[k] = other[k] = hn::Zero(d);
    int64_t i = 0;
    for (; !kIsComplex<T> && i + 2 * kWidth <= n; i += 2 * kWidth) {
      TILERUN_UNROLL for (int k = 0; k < kCount; ++k) {
        straight[k] = hn::MulAdd(Load(lines + k * x.step + i), Load(y + i), straight[k]);
        other[k] =
            hn::MulAdd(Load(lines + k * x.step + i + kWidth), Load(y + i + kWidth), other[k]);
      }
    }
    const auto add = [&](int64_t at, int64_t skipped) __attribute__((always_inline)) HWY_ATTR {
      const Vector w = skipped > 0 ? ZeroFirst(skipped, Load(y + at)) : Load(y + at);
      TILERUN_UNROLL for (int k = 0; k < kCount; ++k) {
        Vector z = Load(lines + k * x.step + at);
        if (skipped > 0) z = ZeroFirst(skipped, z);
        straight[k] = hn::MulAdd(z, w, straight[k]);
        if constexpr (kIsComplex<T>) other[k] = hn::MulAdd(z, SwapParts(w), other[k]);
      }
    };
    for (; i + kWidth <= n; i += kWidth) add(i, 0);
    if (i < n) add(n - kWidth, kWidth - (n - i));
    const auto total = [&](Vector v) HWY_ATTR { return hn::GetLane(hn::SumOfLanes(d, v)); };
    TILERUN_UNROLL for (int k = 0; k < kCount; ++k) {
      if constexpr (kIsComplex<T>) {
        const Real sign = x.is_conjugated ? -1 : 1;
        sums[(first + k) * step] -= T(total(hn::Mul(straight[k], Pairs(1, -sign))),
                                      total(hn::Mul(other[k], Pairs(1, sign))));
      } else {
        sums[(first + k) * step] -= total(hn::Add(straight[k], other[k]));
      }
    }
  }

  static void SubtractDots(T* sums, int64_t step, Lines<T> x, const T* y, int64_t n) {
    int64_t k = 0;
    if (kWidth > 0 && n >= kWidth) {
      for (; k + 4 <= x.count; k += 4) SubtractSomeDots<4>(sums, step, x, k, y, n);
      for (; k < x.count; ++k) SubtractSomeDots<1>(sums, step, x, k, y, n);
    }
    for (; k < x.count; ++k) {
      T sum = 0;
      for (int64_t i = 0; i < n; ++i) sum += Times(At(x, k, i), y[i]);
      sums[k * step] -= sum;
    }
  }

  static HWY_INLINE Vector Scaled(Vector z, T factor) {
    const Vector by_real = hn::Mul(z, hn::Set(Tag(), std::real(factor)));
    if constexpr (kIsComplex<T>) {
      return hn::MulAdd(SwapParts(z), hn::Mul(Pairs(-1, 1), hn::Set(Tag(), factor.imag())),
                        by_real);
    }
    return by_real;
  }

  static void SubtractMultiples(T* y, int64_t step, int64_t count, const T* factors, const T* x,
                                int64_t n) {
    for (int64_t k = 0; k < count; ++k, y += step) {
      const T factor = factors[k];
      if (kWidth == 0 || n < kWidth) {
        for (int64_t i = 0; i < n; ++i) y[i] -= Times(x[i], factor);
        continue;
      }
      const auto after = [&](int64_t i)
                             HWY_ATTR { return hn::Sub(Load(y + i), Scaled(Load(x + i), factor)); };
      const Vector last = after(n - kWidth);
      for (int64_t i = 0; i + kWidth < n; i += kWidth) Store(after(i), y + i);
      Store(last, y + n - kWidth);
    }
  }

  static void Scale(T* y, int64_t n, T factor) {
    if (kWidth == 0 || n < kWidth) {
      for (int64_t i = 0; i < n; ++i) y[i] = Times(y[i], factor);
      return;
    }
    const Vector last = Scaled(Load(y + n - kWidth), factor);
    for (int64_t i = 0; i + kWidth < n; i += kWidth) Store(Scaled(Load(y + i), factor), y + i);
    Store(last, y + n - kWidth);
  }

  static void Swap(T* x, T* y, int64_t n) {
    int64_t i = 0;
    for (; kWidth > 0 && i + kWidth <= n; i += kWidth) {
      const Vector first = Load(x + i);
      Store(Load(y + i), x + i);
      Store(first, y + i);
    }
    for (; i < n; ++i) std::swap(x[i], y[i]);
  }

  static HWY_INLINE Vector Magnitudes(const T* at) {
    const Vector parts = hn::Abs(Load(at));
    return kIsComplex<T> ? hn::Add(parts, SwapParts(parts)) : parts;
  }

  static int64_t FindLargest(const T* x, int64_t n) {
    const Tag d;
    if (kWidth == 0 || n < kWidth) {
      return std::max_element(x, x + n, [](T a, T b) { return Magnitude(a) < Magnitude(b); }) - x;
    }
    Vector most = Magnitudes(x + n - kWidth);
    for (int64_t i = 0; i + kWidth < n; i += kWidth) most = hn::Max(most, Magnitudes(x + i));
    most = hn::MaxOfLanes(d, most);
    for (int64_t i = 0; i < n; i += kWidth) {
      const int64_t at = std::min(i, n - kWidth);
      const intptr_t lane = hn::FindFirstTrue(d, hn::Eq(Magnitudes(x + at), most));
      if (lane >= 0) return at + lane / kParts;
    }
    return 0;
  }

  static void Transpose(Lines<T> x, int64_t n, T* to, int64_t to_step) {
    int64_t k = 0;
    if constexpr (sizeof(T) <= sizeof(double)) {
      using Word = std::conditional_t<sizeof(T) == sizeof(float), float, double>;
      for (; k + kLanes<Word> <= x.count && n >= kSide<Word>; k += kLanes<Word>) {
        for (int64_t i = 0; i < n; i += kSide<Word>) {
          const int64_t at = std::min(i, n - kSide<Word>);
          TransposeSquares(hn::ScalableTag<Word>(),
                           reinterpret_cast<const Word*>(x.first + k * x.step + at),
                           Multiples{x.step}, reinterpret_cast<Word*>(to + at * to_step + k),
                           Multiples{to_step});
        }
      }
    }
    for (; k < x.count; ++k) {
      for (int64_t i = 0; i < n; ++i) to[i * to_step + k] = x.first[k * x.step + i];
    }
  }

  static constexpr LineCode<T> kCode = {Subtract, SubtractDots, SubtractMultiples, Scale,
                                        Swap,     FindLargest,  Transpose};
};

}  // namespace

const auto* AllLineCode() {
  static constexpr std::tuple kCode = {LineOps<float>::kCode, LineOps<double>::kCode,
                                       LineOps<std::complex<float>>::kCode,
                                       LineOps<std::complex<double>>::kCode};
  return &kCode;
}

}  // namespace tilerun::library::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilerun::library {

HWY_EXPORT(AllLineCode);

template <typename T>
const LineCode<T>& BestLineCode() {
  return std::get<LineCode<T>>(*HWY_DYNAMIC_DISPATCH(AllLineCode)());
}

#define TILERUN_INSTANTIATE(T) template const LineCode<T>& BestLineCode();
TILERUN_FOR_EACH_DENSE_TYPE(TILERUN_INSTANTIATE)

}  // namespace tilerun::library
#endif
