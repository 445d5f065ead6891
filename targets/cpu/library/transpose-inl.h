// Compiled once for each instruction set, hence Highway's toggling guard.
#if defined(TILERUN_KERNELS_TRANSPOSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TILERUN_KERNELS_TRANSPOSE_INL_H_
#undef TILERUN_KERNELS_TRANSPOSE_INL_H_
#else
#define TILERUN_KERNELS_TRANSPOSE_INL_H_
#endif

#include <hwy/highway.h>

#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace tilerun::library::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());

// The side of a square whose rows are 128-bit vectors.
template <typename T>
constexpr int64_t kSide = HWY_TARGET == HWY_SCALAR ? 1 : 16 / sizeof(T);

HWY_INLINE bool IsRun(const int64_t* offsets, int64_t count) {
  for (int64_t i = 1; i < count; ++i) {
    if (offsets[i] != offsets[0] + i) return false;
  }
  return true;
}

// The offsets 0, step, 2 * step and so on.
struct Multiples {
  int64_t step;

  int64_t operator[](int64_t i) const { return i * step; }
};

// A vector of the kSide elements at rows[first], at rows[first + kSide], and so on.
template <typename D, typename T, typename Rows>
HWY_INLINE hn::Vec<D> LoadSides(D d, const T* from, Rows rows, int64_t first) {
  if constexpr (hn::MaxLanes(D()) == kSide<T>) {
    return hn::LoadU(d, from + rows[first]);
  } else {
#if HWY_MAX_BYTES > 16
    const hn::Half<D> half;
    return hn::Combine(d, LoadSides(half, from, rows, first + hn::MaxLanes(half)),
                       LoadSides(half, from, rows, first));
#endif
  }
}

// to[to_rows[i] + j] = from[from_rows[j] + i], for i below kSide and j below the lanes of `d`.
template <typename D, typename T, typename FromRows, typename ToRows>
HWY_INLINE void TransposeSquares(D d, const T* from, FromRows from_rows, T* to, ToRows to_rows) {
  const auto a = LoadSides(d, from, from_rows, 0);
#if HWY_TARGET == HWY_SCALAR
  hn::StoreU(a, d, to + to_rows[0]);
#else
  const auto b = LoadSides(d, from, from_rows, 1);
  if constexpr (kSide<T> == 2) {
    hn::StoreU(hn::InterleaveLower(d, a, b), d, to + to_rows[0]);
    hn::StoreU(hn::InterleaveUpper(d, a, b), d, to + to_rows[1]);
  } else {
    const auto c = LoadSides(d, from, from_rows, 2);
    const auto e = LoadSides(d, from, from_rows, 3);
    const auto low_ac = hn::InterleaveLower(d, a, c);
    const auto low_be = hn::InterleaveLower(d, b, e);
    const auto high_ac = hn::InterleaveUpper(d, a, c);
    const auto high_be = hn::InterleaveUpper(d, b, e);
    hn::StoreU(hn::InterleaveLower(d, low_ac, low_be), d, to + to_rows[0]);
    hn::StoreU(hn::InterleaveUpper(d, low_ac, low_be), d, to + to_rows[1]);
    hn::StoreU(hn::InterleaveLower(d, high_ac, high_be), d, to + to_rows[2]);
    hn::StoreU(hn::InterleaveUpper(d, high_ac, high_be), d, to + to_rows[3]);
  }
#endif
}

}  // namespace tilerun::library::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
