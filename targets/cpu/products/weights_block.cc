#include "targets/cpu/products/weights_block.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "compiler/eval/convert.h"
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

// Each format loads one vector of its elements as f32. Some are quicker with LoadTwo, whose lanes
// are in another order if they have PutInOrder.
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

template <typename T>
struct Integer {
  using Stored = T;
  template <typename D>
  static HWY_INLINE auto Load(D d, const Stored* from, const float*) {
    return hn::ConvertTo(d, LoadAs<int32_t>(d, from));
  }
};

// Two integers to a byte.
template <bool kSigned>
struct Nibbles {
  using Stored = uint8_t;

#if HWY_TARGET == HWY_AVX3
  // The even elements, and the odd ones.
  static HWY_INLINE void LoadTwo(const Stored* from, const float* table, hn::Vec<Whole>* two) {
    const auto codes = LoadAs<uint32_t>(Whole(), from);
    two[0] = hn::TableLookupLanes(hn::LoadU(Whole(), table), hn::Indices512<float>{codes.raw});
    two[1] = hn::TableLookupLanes(hn::LoadU(Whole(), table),
                                  hn::Indices512<float>{hn::ShiftRight<4>(codes).raw});
  }

  static HWY_INLINE void PutInOrder(hn::Vec<Whole>* two) {
    const hn::RebindToUnsigned<Whole> du;
    const auto lanes = hn::Iota(du, 0);
    const auto lower =
        hn::Or(hn::ShiftRight<1>(lanes), hn::ShiftLeft<4>(hn::And(lanes, hn::Set(du, 1))));
    const __m512 even = two[0].raw;
    two[0].raw = _mm512_permutex2var_ps(even, lower.raw, two[1].raw);
    two[1].raw = _mm512_permutex2var_ps(even, hn::Add(lower, hn::Set(du, 8)).raw, two[1].raw);
  }
#endif

  template <typename D>
  static HWY_INLINE auto Load(D d, const Stored* from, [[maybe_unused]] const float* table) {
    const hn::RebindToUnsigned<D> du;
    const auto spread = [&](auto tag, int64_t first) HWY_ATTR {
      uint32_t word = 0;
      std::memcpy(&word, from + first, (hn::MaxLanes(tag) + 1) / 2);
      return hn::Set(tag, word);
    };
    const auto places = hn::ShiftLeft<2>(hn::And(hn::Iota(du, 0), hn::Set(du, 7)));
#if HWY_TARGET == HWY_AVX3
    if constexpr (hn::MaxLanes(D()) == 16) {
      // The lookup ignores all but the four low bits of an index.
      const hn::Half<decltype(du)> half;
      const auto codes = hn::Combine(du, spread(half, 4), spread(half, 0)) >> places;
      return hn::TableLookupLanes(hn::LoadU(d, table), hn::Indices512<float>{codes.raw});
    } else
#endif
    {
      const hn::RebindToSigned<D> di;
      const auto high = spread(du, 0) << hn::Sub(hn::Set(du, 28), places);
      return hn::ConvertTo(d, kSigned ? hn::ShiftRight<28>(hn::BitCast(di, high))
                                      : hn::BitCast(di, hn::ShiftRight<28>(high)));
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
    return hn::Mul(FromHalves(d, AsHalves(hn::Rebind<int16_t, D>(), from)), hn::Set(d, 256));
  }

#if HWY_TARGET != HWY_SCALAR
  template <typename V>
  static HWY_INLINE void LoadTwo(const Stored* from, const float*, V* two) {
    const hn::DFromV<V> d;
    const hn::Rebind<int16_t, decltype(d)> half;
    const auto halves = AsHalves(hn::Twice<decltype(half)>(), from);
    two[0] = hn::Mul(FromHalves(d, hn::LowerHalf(half, halves)), hn::Set(d, 256));
    two[1] = hn::Mul(FromHalves(d, hn::UpperHalf(half, halves)), hn::Set(d, 256));
  }
#endif

  template <typename D>
  static HWY_INLINE auto AsHalves(D d, const Stored* from) {
    const auto bits = hn::And(hn::ShiftLeft<7>(LoadAs<int16_t>(d, from)),
                              hn::Set(d, static_cast<int16_t>(0xbf80)));
    return hn::Or(bits, hn::And(hn::Add(bits, hn::Set(d, 0x80)), hn::Set(d, 0x4000)));
  }
};

template <typename Format>
constexpr int64_t kBits = 8 * sizeof(typename Format::Stored);
template <bool kSigned>
constexpr int64_t kBits<Nibbles<kSigned>> = 4;

// Up to the byte that holds an element, whose index is not negative.
template <typename Format>
constexpr int64_t BytesOf(int64_t index) {
  return kBits<Format> == 4 ? index >> 1 : index * (kBits<Format> / 8);
}

// `at` holds the element `index`, which for more than one lane starts a byte.
template <typename Format, typename D>
HWY_INLINE auto Load(D d, const std::byte* at, int64_t index, const float* table) {
  const auto* const stored = reinterpret_cast<const typename Format::Stored*>(at);
  if constexpr (kBits<Format> == 4 && hn::MaxLanes(D()) == 1) {
    return hn::Set(d, table[*stored >> (index % 2 * 4) & 15]);
  } else {
    return Format::Load(d, stored, table);
  }
}

template <typename Format, typename D, int kVectors>
HWY_INLINE void LoadVectors(const std::byte* at, int64_t index, const float* table,
                            hn::Vec<D>* vectors) {
  constexpr int64_t kStep = hn::MaxLanes(D());
  using Stored = const typename Format::Stored*;
  constexpr bool kInTwos =
      kVectors % 2 == 0 && requires(Stored from) { Format::LoadTwo(from, table, vectors); };
  constexpr int kAtOnce = kInTwos ? 2 : 1;
  TILERUN_UNROLL for (int v = 0; v < kVectors; v += kAtOnce) {
    const std::byte* const from = at + BytesOf<Format>(v * kStep);
    if constexpr (kInTwos) {
      Format::LoadTwo(reinterpret_cast<Stored>(from), table, vectors + v);
    } else {
      vectors[v] = Load<Format>(D(), from, index + v * kStep, table);
    }
  }
}

template <int64_t kBytes>
HWY_INLINE void Prefetch(const std::byte* first) {
  __builtin_prefetch(first, 0, 2);
  if constexpr (kBytes > kCacheLine) Prefetch<kBytes - kCacheLine>(first + kCacheLine);
}

// Covers as many columns from `first` on as whole register tiles do, and returns where they end.
template <typename Format, typename D, int kRows, int kVectors>
HWY_NOINLINE int64_t AddRegisterTiles(Rows<const float> x, WeightLines lines, const float* scales,
                                      Rows<float> out, int64_t first) {
  const D d;
  constexpr int64_t kStep = hn::MaxLanes(D());
  constexpr int64_t kColumns = kVectors * kStep;
  const int64_t step = BytesOf<Format>(lines.step);
  // Memory is quickest in its own order, so that is how the next lines are fetched.
  const int64_t line_bytes = BytesOf<Format>(lines.length);
  const std::byte* next_line = lines.data + lines.count * step;
  int64_t fetched = 0;  // Of that line.
  for (; first + kColumns <= lines.length; first += kColumns) {
    hn::Vec<D> sums[kRows][kVectors];
    TILERUN_UNROLL for (auto& row : sums) {
      TILERUN_UNROLL for (auto& sum : row) sum = hn::Zero(d);
    }
    const std::byte* weights = lines.data + BytesOf<Format>(first);
    for (int64_t k = 0; k < lines.count; ++k, weights += step) {
      Prefetch<BytesOf<Format>(kColumns)>(next_line + fetched);
      fetched += BytesOf<Format>(kColumns);
      constexpr int kAtOnce = std::min(kVectors, 2);
      TILERUN_UNROLL for (int v = 0; v < kVectors; v += kAtOnce) {
        hn::Vec<D> right[kAtOnce];
        LoadVectors<Format, D, kAtOnce>(weights + BytesOf<Format>(v * kStep), first + v * kStep,
                                        lines.table, right);
        TILERUN_UNROLL for (int r = 0; r < kRows; ++r) {
          const auto left = hn::Set(d, x.data[r * x.step + k]);
          TILERUN_UNROLL for (int i = 0; i < kAtOnce; ++i) sums[r][v + i] =
              hn::MulAdd(left, right[i], sums[r][v + i]);
        }
      }
    }
    if constexpr (kVectors > 1 && requires { Format::PutInOrder(sums[0]); }) {
      TILERUN_UNROLL for (auto& row : sums) {
        TILERUN_UNROLL for (int v = 0; v < kVectors; v += 2) Format::PutInOrder(row + v);
      }
    }
    if (scales != nullptr)
      Prefetch<kColumns * 4>(reinterpret_cast<const std::byte*>(scales + out.step + first));
    for (; fetched >= line_bytes && line_bytes > 0; fetched -= line_bytes) next_line += step;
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

// The most rows of a register tile of two vectors.
constexpr int kMostRows = HWY_ARCH_X86 && HWY_MAX_BYTES < 64 ? 6 : 8;

template <typename Format>
void AddLines(Rows<const float> x, WeightLines lines, const float* scales, Rows<float> out) {
  while (x.count > 0) {
    const int64_t rows = x.count >= kMostRows ? kMostRows : x.count >= 4 ? 4 : x.count >= 2 ? 2 : 1;
    const auto add = rows == kMostRows ? AddRegisterTiles<Format, Whole, kMostRows, 2>
                     : rows == 4       ? AddRegisterTiles<Format, Whole, 4, 2>
                     : rows == 2       ? AddRegisterTiles<Format, Whole, 2, 4>
                                       : AddRegisterTiles<Format, Whole, 1, 8>;
    int64_t done = add(x, lines, scales, out, 0);
    if (kLanes > 8 && rows == 1)
      done = AddRegisterTiles<Format, Whole, 1, (kLanes > 8 ? 4 : 8)>(x, lines, scales, out, done);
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
  const int64_t step = BytesOf<Format>(lines.step);
  int64_t group = kScaled ? begin / scales.group : 0;
  for (int64_t k = begin; k < end; ++group) {
    const int64_t stop = kScaled ? std::min(end, (group + 1) * scales.group) : end;
    for (; k < stop; k += hn::MaxLanes(D())) {
      // The next tile's lines follow these, so this walks through them at the same rate.
      const int64_t done = BytesOf<Format>(k);
      Prefetch<BytesOf<Format>(kLines * hn::MaxLanes(D()))>(lines.data + kLines * (step + done));
      TILERUN_UNROLL for (int j = 0; j < kLines; ++j) {
        auto right = Load<Format>(d, lines.data + j * step + done, k, lines.table);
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
    lines.data += BytesOf<Format>(lines.step);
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
    lines.data += lines.count * BytesOf<Format>(lines.step);
    if (scales.data != nullptr) scales.data += lines.count * scales.step;
    out.data += lines.count;
  }
}

template <typename Format>
void Widen(const std::byte* data, int64_t first, int64_t count, const float* table, Factors factors,
           float* to) {
  const auto widen = [&](auto d, int64_t j) HWY_ATTR {
    auto values = Load<Format>(d, data + BytesOf<Format>(first + j), first + j, table);
    if (factors.data != nullptr) {
      values = hn::Mul(
          values, factors.step == 0 ? hn::Set(d, *factors.data) : hn::LoadU(d, factors.data + j));
    }
    hn::StoreU(values, d, to + j);
    return static_cast<int64_t>(hn::Lanes(d));
  };
  int64_t j = kBits<Format> == 4 && first % 2 == 1 ? widen(Single(), 0) : 0;
  while (j + kLanes <= count) j += widen(Whole(), j);
  while (j < count) j += widen(Single(), j);
}

template <typename Format>
WeightsCode CodeFor() {
  return {.add_lines = AddLines<Format>,
          .dot_lines = DotLines<Format>,
          .widen = Widen<Format>,
          .most_added_rows = kMostRows == 6 ? 24 : 16};
}

}  // namespace

WeightsCode WeightsCodeFor(ElementType type, bool is_packed) {
  if (is_packed) return IsSigned(type) ? CodeFor<Nibbles<true>>() : CodeFor<Nibbles<false>>();
  if (type == ElementType::kF32) return CodeFor<F32>();
  if (type == ElementType::kBF16) return CodeFor<Bf16>();
  if (type == ElementType::kF16) return CodeFor<F16>();
  if (type == ElementType::kS8) return CodeFor<Integer<int8_t>>();
  if (type == ElementType::kU8) return CodeFor<Integer<uint8_t>>();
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

namespace {

using ByteValues = std::array<float, 256>;

const float* TableOf(ElementType type) {
  static const auto* const tables = [] {
    auto* all = new std::array<ByteValues, kElementTypeCount>();
    std::array<uint8_t, 256> bytes;
    std::iota(bytes.begin(), bytes.end(), 0);
    for (int i = 0; i < kElementTypeCount; ++i) {
      const auto each = static_cast<ElementType>(i);
      if (ByteWidth(each) != 1) continue;
      eval::Convert(each, reinterpret_cast<const std::byte*>(bytes.data()), ElementType::kF32,
                    reinterpret_cast<std::byte*>((*all)[i].data()), std::ssize(bytes));
    }
    return all;
  }();
  return (*tables)[static_cast<size_t>(type)].data();
}

}  // namespace

WeightsCode BestWeightsCode(ElementType type, bool is_packed) {
  WeightsCode code = HWY_DYNAMIC_DISPATCH(WeightsCodeFor)(type, is_packed);
  code.table = TableOf(type);
  return code;
}

}  // namespace tilerun::library
#endif
