#include "targets/cpu/products/weights_block.h"

#include <algorithm>

#include "targets/cpu/library/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/products/weights_block.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilerun::library::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Whole = hn::ScalableTag<float>;
using Single = hn::CappedTag<float, 1>;
constexpr int64_t kLanes = hn::MaxLanes(Whole());
constexpr int64_t kCacheLine = 64;

template <typename To, typename D, typename From>
HWY_INLINE auto LoadAs(D /*d*/, const From* from) {
  return hn::PromoteTo(hn::Rebind<To, D>(), hn::LoadU(hn::Rebind<From, D>(), from));
}

template <typename D, typename Bits>
HWY_INLINE auto FromHalves(D d, Bits bits) {
  return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), bits));
}

// Each format loads one vector of its elements as f32.
struct F32 {
  using Stored = float;
  template <typename D>
  static HWY_INLINE auto Load(D d, const Stored* from, const float*) {
    return hn::LoadU(d, from);
  }
};

struct Bf16 {
  using Stored = uint16_t;
  template <typename D>
  static HWY_INLINE auto Load(D d, const Stored* from, const float*) {
    return hn::BitCast(d, hn::ShiftLeft<16>(LoadAs<uint32_t>(d, from)));
  }
};

// Highway's own conversion, without the instruction, loses infinities and NaNs.
constexpr bool kHasHalves =
    HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON;

struct F16 {
  using Stored = uint16_t;
  template <typename D>
  static HWY_INLINE auto Load(D d, const Stored* from, const float*) {
    if constexpr (kHasHalves) {
      return FromHalves(d, hn::LoadU(hn::Rebind<Stored, D>(), from));
    } else {
      const hn::RebindToSigned<D> di;
      const auto bits = LoadAs<int32_t>(d, from);
      const auto size = hn::And(bits, hn::Set(di, 0x7fff));
      const auto bias = hn::IfThenElse(hn::Gt(size, hn::Set(di, 0x7bff)), hn::Set(di, 224 << 23),
                                       hn::Set(di, 112 << 23));
      const auto normal = hn::BitCast(d, hn::Add(hn::ShiftLeft<13>(size), bias));
      const auto tiny = hn::Mul(hn::ConvertTo(d, size), hn::Set(d, 0x1p-24F));
      const auto is_tiny = hn::RebindMask(d, hn::Lt(size, hn::Set(di, 0x400)));
      return hn::Or(hn::IfThenElse(is_tiny, tiny, normal),
                    hn::BitCast(d, hn::ShiftLeft<16>(hn::Xor(bits, size))));
    }
  }
};

template <typename T, int kBits>
struct Integer {
  using Stored = T;
  template <typename D>
  static HWY_INLINE auto Load(D d, const Stored* from, const float*) {
    const auto wide = LoadAs<int32_t>(d, from);
    if constexpr (kBits == 8) {
      return hn::ConvertTo(d, wide);
    } else {
      return hn::ConvertTo(d, hn::ShiftRight<32 - kBits>(hn::ShiftLeft<32 - kBits>(wide)));
    }
  }
};

struct ByTable {
  using Stored = uint8_t;
  template <typename D>
  static HWY_INLINE auto Load(D d, const Stored* from, const float* table) {
    return hn::GatherIndex(d, table, LoadAs<int32_t>(d, from));
  }
};

// With its bits in the place of an f16's, a number is 256 times too small. Adding one to the bits
// of a NaN carries into the exponent's top bit, which then makes it a NaN there too.
struct F8E4M3FN {
  using Stored = int8_t;
  template <typename D>
  static HWY_INLINE auto Load(D d, const Stored* from, const float*) {
    const hn::Rebind<int16_t, D> di;
    const auto bits = hn::And(hn::ShiftLeft<7>(LoadAs<int16_t>(d, from)),
                              hn::Set(di, static_cast<int16_t>(0xbf80)));
    const auto nan = hn::And(hn::Add(bits, hn::Set(di, 0x80)), hn::Set(di, 0x4000));
    return hn::Mul(FromHalves(d, hn::Or(bits, nan)), hn::Set(d, 256));
  }
};

template <typename Format>
HWY_INLINE const auto* ElementsOf(const WeightLines& lines) {
  return reinterpret_cast<const typename Format::Stored*>(lines.data);
}

// Covers as many columns from `first` on as whole register tiles do, and returns where they end.
template <typename Format, typename D, int kRows, int kVectors>
HWY_NOINLINE int64_t AddRegisterTiles(Rows<const float> x, WeightLines lines, const float* scales,
                                      Rows<float> out, int64_t first) {
  const D d;
  constexpr int64_t kStep = hn::MaxLanes(D());
  constexpr int64_t kColumns = kVectors * kStep;
  constexpr auto kElementsInLine =
      static_cast<int64_t>(kCacheLine / sizeof(typename Format::Stored));
  const int64_t ahead = lines.count * lines.step;
  for (; first + kColumns <= lines.length; first += kColumns) {
    hn::Vec<D> sums[kRows][kVectors];
    TILERUN_UNROLL for (auto& row : sums) {
      TILERUN_UNROLL for (auto& sum : row) sum = hn::Zero(d);
    }
    const auto* weights = ElementsOf<Format>(lines) + first;
    for (int64_t k = 0; k < lines.count; ++k, weights += lines.step) {
      TILERUN_UNROLL for (int64_t j = 0; j < kColumns; j += kElementsInLine)
          __builtin_prefetch(weights + ahead + j, 0, 2);
      if constexpr (kRows <= kVectors) {
        hn::Vec<D> left[kRows];
        TILERUN_UNROLL for (int r = 0; r < kRows; ++r) left[r] = hn::Set(d, x.data[r * x.step + k]);
        TILERUN_UNROLL for (int v = 0; v < kVectors; ++v) {
          const auto right = Format::Load(d, weights + v * kStep, lines.table);
          TILERUN_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] =
              hn::MulAdd(left[r], right, sums[r][v]);
        }
      } else {
        hn::Vec<D> right[kVectors];
        TILERUN_UNROLL for (int v = 0; v < kVectors; ++v) right[v] =
            Format::Load(d, weights + v * kStep, lines.table);
        TILERUN_UNROLL for (int r = 0; r < kRows; ++r) {
          const auto left = hn::Set(d, x.data[r * x.step + k]);
          TILERUN_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] =
              hn::MulAdd(left, right[v], sums[r][v]);
        }
      }
    }
    TILERUN_UNROLL for (int v = 0; v < kVectors; ++v) {
      const auto scale =
          scales != nullptr ? hn::LoadU(d, scales + first + v * kStep) : hn::Set(d, 1);
      TILERUN_UNROLL for (int r = 0; r < kRows; ++r) {
        float* const to = out.data + r * out.step + first + v * kStep;
        hn::StoreU(hn::MulAdd(sums[r][v], scale, hn::LoadU(d, to)), d, to);
      }
    }
  }
  return first;
}

template <typename T>
HWY_INLINE Rows<T> From(Rows<T> rows, int64_t first) {
  return {rows.data + first * rows.step, rows.count - first, rows.step};
}

template <typename Format>
void AddLines(Rows<const float> x, WeightLines lines, const float* scales, Rows<float> out) {
  while (x.count > 0) {
    const int64_t rows = x.count >= 6 ? 6 : x.count >= 4 ? 4 : x.count >= 2 ? 2 : 1;
    const int64_t done =
        rows == 6   ? AddRegisterTiles<Format, Whole, 6, 2>(x, lines, scales, out, 0)
        : rows == 4 ? AddRegisterTiles<Format, Whole, 4, 2>(x, lines, scales, out, 0)
        : rows == 2 ? AddRegisterTiles<Format, Whole, 2, 4>(x, lines, scales, out, 0)
                    : AddRegisterTiles<Format, Whole, 1, 8>(x, lines, scales, out, 0);
    for (int64_t r = 0; done < lines.length && r < rows; ++r) {
      const int64_t rest =
          AddRegisterTiles<Format, Whole, 1, 1>(From(x, r), lines, scales, From(out, r), done);
      AddRegisterTiles<Format, Single, 1, 1>(From(x, r), lines, scales, From(out, r), rest);
    }
    x = From(x, rows);
    out = From(out, rows);
  }
}

// A lane's sum is this short, so that its error stays that of a packed product.
constexpr int64_t kMaxStretch = 256 * kLanes;

// Adds the sums over [begin, end), whose length D's lanes divide, for the first rows and lines. If
// it is scaled, they divide the groups too.
template <typename Format, typename D, int kRows, int kLines, bool kScaled>
HWY_NOINLINE void DotRegisterTile(Rows<const float> x, WeightLines lines, LineScales scales,
                                  Rows<float> out, int64_t begin, int64_t end) {
  const D d;
  hn::Vec<D> sums[kRows][kLines];
  TILERUN_UNROLL for (auto& row : sums) { TILERUN_UNROLL for (auto& sum : row) sum = hn::Zero(d); }
  const auto* const weights = ElementsOf<Format>(lines);
  int64_t group = kScaled ? begin / scales.group : 0;
  for (int64_t k = begin; k < end; ++group) {
    const int64_t stop = kScaled ? std::min(end, (group + 1) * scales.group) : end;
    for (; k < stop; k += hn::MaxLanes(D())) {
      // The next tile's lines follow these, so this walks through them at the same rate.
      __builtin_prefetch(weights + kLines * (lines.step + k), 0, 2);
      if constexpr (kLines * sizeof(*weights) * hn::MaxLanes(D()) > kCacheLine) {
        __builtin_prefetch(weights + kLines * (lines.step + k) + kCacheLine / sizeof(*weights), 0,
                           2);
      }
      TILERUN_UNROLL for (int j = 0; j < kLines; ++j) {
        auto right = Format::Load(d, weights + j * lines.step + k, lines.table);
        if constexpr (kScaled)
          right = hn::Mul(right, hn::Set(d, scales.data[j * scales.step + group]));
        TILERUN_UNROLL for (int r = 0; r < kRows; ++r) {
          sums[r][j] = hn::MulAdd(hn::LoadU(d, x.data + r * x.step + k), right, sums[r][j]);
        }
      }
    }
  }
  TILERUN_UNROLL for (int r = 0; r < kRows; ++r) {
    TILERUN_UNROLL for (int j = 0; j < kLines; ++j) out.data[r * out.step + j] +=
        hn::GetLane(hn::SumOfLanes(d, sums[r][j]));
  }
}

template <typename Format, bool kScaled>
void DotFourLines(Rows<const float> x, WeightLines lines, LineScales scales, Rows<float> out) {
  const bool fills_vectors = !kScaled || scales.group % kLanes == 0 || scales.group == lines.length;
  const int64_t whole = fills_vectors ? lines.length / kLanes * kLanes : 0;
  for (int64_t begin = 0; begin < whole && lines.count == 4; begin += kMaxStretch) {
    const int64_t end = std::min(begin + kMaxStretch, whole);
    for (int64_t r = 0; r < x.count;) {
      const int64_t left = x.count - r;
      const int64_t rows = left == 4 ? 2 : std::min<int64_t>(left, 3);
      (rows == 3   ? DotRegisterTile<Format, Whole, 3, 4, kScaled>
       : rows == 2 ? DotRegisterTile<Format, Whole, 2, 4, kScaled>
                   : DotRegisterTile<Format, Whole, 1, 4, kScaled>)(From(x, r), lines, scales,
                                                                    From(out, r), begin, end);
      r += rows;
    }
  }
  // What the register tiles leave: the ends of the lines, or all of the last few.
  const int64_t done = lines.count == 4 ? whole : 0;
  for (int64_t j = 0; j < lines.count && done < lines.length; ++j) {
    for (int64_t r = 0; r < x.count; ++r) {
      for (int64_t begin = done; begin < lines.length; begin += kMaxStretch / kLanes) {
        DotRegisterTile<Format, Single, 1, 1, kScaled>(
            From(x, r), lines, scales, From(out, r), begin,
            std::min(begin + kMaxStretch / kLanes, lines.length));
      }
    }
    lines.data += lines.step * sizeof(typename Format::Stored);
    if (kScaled) scales.data += scales.step;
    ++out.data;
  }
}

template <typename Format>
void DotLines(Rows<const float> x, WeightLines lines, LineScales scales, Rows<float> out) {
  for (int64_t r = 0; r < x.count; ++r) std::fill_n(out.data + r * out.step, lines.count, 0.0F);
  for (int64_t left = lines.count; left > 0; left -= 4) {
    lines.count = std::min<int64_t>(left, 4);
    (scales.data != nullptr ? DotFourLines<Format, true>
                            : DotFourLines<Format, false>)(x, lines, scales, out);
    lines.data += lines.count * lines.step * sizeof(typename Format::Stored);
    if (scales.data != nullptr) scales.data += lines.count * scales.step;
    out.data += lines.count;
  }
}

template <typename Format, typename D>
HWY_INLINE void WidenVector(const typename Format::Stored* from, const float* table,
                            const float* scales, float* to) {
  const auto values = Format::Load(D(), from, table);
  hn::StoreU(scales != nullptr ? hn::Mul(values, hn::LoadU(D(), scales)) : values, D(), to);
}

// A few lines at a time cross all the panels, so that memory is read in long streams.
template <typename Format>
void Widen(WeightLines lines, const float* scales, Panels out) {
  constexpr int64_t kLinesAtOnce = 8;
  for (int64_t first = 0; first < lines.count; first += kLinesAtOnce) {
    const int64_t last = std::min(first + kLinesAtOnce, lines.count);
    float* panel = out.data;
    for (int64_t start = 0; start < lines.length; start += out.width, panel += out.step) {
      const int64_t width = std::min(out.width, lines.length - start);
      const auto scale = [&](int64_t j) {
        return scales != nullptr ? scales + start + j : nullptr;
      };
      for (int64_t k = first; k < last; ++k) {
        const auto* const from = ElementsOf<Format>(lines) + k * lines.step + start;
        float* const to = panel + k * out.width;
        __builtin_prefetch(from + 2 * kLinesAtOnce * lines.step, 0, 2);
        int64_t j = 0;
        for (; j + kLanes <= width; j += kLanes)
          WidenVector<Format, Whole>(from + j, lines.table, scale(j), to + j);
        for (; j < width; ++j) WidenVector<Format, Single>(from + j, lines.table, scale(j), to + j);
      }
    }
  }
}

template <typename Format>
WeightsCode CodeFor() {
  return {AddLines<Format>, DotLines<Format>, Widen<Format>};
}

}  // namespace

WeightsCode WeightsCodeFor(ElementType type) {
  if (type == ElementType::kF32) return CodeFor<F32>();
  if (type == ElementType::kBF16) return CodeFor<Bf16>();
  if (type == ElementType::kF16) return CodeFor<F16>();
  if (type == ElementType::kS8) return CodeFor<Integer<int8_t, 8>>();
  if (type == ElementType::kU8) return CodeFor<Integer<uint8_t, 8>>();
  if (type == ElementType::kS4) return CodeFor<Integer<int8_t, 4>>();
  if constexpr (kHasHalves) {
    if (type == ElementType::kF8E4M3FN) return CodeFor<F8E4M3FN>();
  }
  return CodeFor<ByTable>();
}

}  // namespace tilerun::library::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilerun::library {

HWY_EXPORT(WeightsCodeFor);

WeightsCode BestWeightsCode(ElementType type) { return HWY_DYNAMIC_DISPATCH(WeightsCodeFor)(type); }

}  // namespace tilerun::library
#endif
