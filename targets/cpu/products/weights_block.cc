#include "targets/cpu/products/weights_block.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "absl/functional/function_ref.h"
#include "base/scratch.h"
#include "compiler/eval/convert.h"
#include "targets/cpu/library/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/products/weights_block.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "targets/cpu/products/weight_formats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tilerun::library::HWY_NAMESPACE {
namespace {

constexpr int64_t kCacheLine = 64;

template <int64_t kBytes>
HWY_INLINE void Prefetch(const std::byte* first) {
  __builtin_prefetch(first, 0, 2);
  if constexpr (kBytes > kCacheLine) Prefetch<kBytes - kCacheLine>(first + kCacheLine);
}

// Covers as many columns from `first` on as whole register tiles do, and returns where they end.
template <typename Format, typename D, int kRows, int kVectors, bool kAreStreams>
HWY_INLINE int64_t AddInlineTiles(Rows<const float> x, WeightLines lines, const float* scales,
                                  Rows<float> out, int64_t first) {
  const D d;
  constexpr int64_t kStep = hn::MaxLanes(D());
  constexpr int64_t kColumns = kVectors * kStep;
  constexpr bool kInSeveral = VectorsAtOnce<Format>(kVectors) > 1;
  constexpr int kAtOnce = kInSeveral ? VectorsAtOnce<Format>(kVectors) : std::min(kVectors, 2);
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
      if constexpr (!kAreStreams) {
        Prefetch<BytesOf<Format>(kColumns)>(next_line + fetched);
        fetched += BytesOf<Format>(kColumns);
      }
      TILERUN_UNROLL for (int v = 0; v < kVectors; v += kAtOnce) {
        const std::byte* const from = weights + BytesOf<Format>(v * kStep);
        hn::Vec<D> right[kAtOnce];
        if constexpr (kInSeveral) {
          Format::LoadSeveral(reinterpret_cast<const typename Format::Stored*>(from), lines.table,
                              right);
        } else {
          TILERUN_UNROLL for (int i = 0; i < kAtOnce; ++i) {
            right[i] = Load<Format>(d, from + BytesOf<Format>(i * kStep), first + (v + i) * kStep,
                                    lines.table);
          }
        }
        TILERUN_UNROLL for (int r = 0; r < kRows; ++r) {
          const auto left = hn::Set(d, x.data[r * x.step + k]);
          TILERUN_UNROLL for (int i = 0; i < kAtOnce; ++i) sums[r][v + i] =
              hn::MulAdd(left, right[i], sums[r][v + i]);
        }
      }
    }
    if constexpr (kInSeveral) {
      TILERUN_UNROLL for (auto& row : sums) {
        TILERUN_UNROLL for (int v = 0; v < kVectors; ++v) {
          row[v] = hn::Mul(row[v], hn::Set(d, Format::Unit(v % kAtOnce)));
        }
        TILERUN_UNROLL for (int v = 0; v < kVectors; v += kAtOnce) {
          if constexpr (Interleaves<Format>) Format::PutInOrder(row + v);
        }
      }
    }
    if (!kAreStreams && scales != nullptr)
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

template <typename Format, typename D, int kRows, int kVectors>
HWY_NOINLINE int64_t AddRegisterTiles(Rows<const float> x, WeightLines lines, const float* scales,
                                      Rows<float> out, int64_t first) {
  return AddInlineTiles<Format, D, kRows, kVectors, false>(x, lines, scales, out, first);
}

template <typename T>
HWY_INLINE Rows<T> From(Rows<T> rows, int64_t first) {
  return {rows.data + first * rows.step, rows.count - first, rows.step};
}

// The columns from `first` on, which no wide register tile covers.
template <typename Format>
HWY_INLINE void AddLastColumns(Rows<const float> x, WeightLines lines, const float* scales,
                               Rows<float> out, int64_t rows, int64_t first) {
  for (int64_t r = 0; first < lines.length && r < rows; ++r) {
    const int64_t rest =
        AddRegisterTiles<Format, Whole, 1, 1>(From(x, r), lines, scales, From(out, r), first);
    AddRegisterTiles<Format, Single, 1, 1>(From(x, r), lines, scales, From(out, r), rest);
  }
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
    AddLastColumns<Format>(x, lines, scales, out, rows, done);
    x = From(x, rows);
    out = From(out, rows);
  }
}

template <typename Format, int kRows>
void AddStreamsTo(Rows<const float> x, WeightLines lines, const float* scales, Rows<float> out) {
  constexpr int kVectors = kRows == 1 && kLanes <= 8 && kBits<Format> <= 16 ? 8 : 4;
  const int64_t apart = lines.count / kStreams;
  for (int64_t k = 0; k < apart; ++k) {
    float factors[kRows * kStreams];
    TILERUN_UNROLL for (int i = 0; i < kRows * kStreams; ++i) {
      factors[i] = x.data[i / kStreams * x.step + i % kStreams * apart + k];
    }
    const Rows<const float> left = {factors, kRows, kStreams};
    const WeightLines right = {lines.data + k * BytesOf<Format>(lines.step), kStreams, lines.length,
                               apart * lines.step, lines.table};
    const int64_t done =
        AddInlineTiles<Format, Whole, kRows, kVectors, true>(left, right, scales, out, 0);
    AddLastColumns<Format>(left, right, scales, out, kRows, done);
  }
}

template <typename Format>
void AddStreams(Rows<const float> x, WeightLines lines, const float* scales, Rows<float> out) {
  (x.count == 1 ? AddStreamsTo<Format, 1> : AddStreamsTo<Format, 2>)(x, lines, scales, out);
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
      const int64_t done = BytesOf<Format>(k);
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

// Sets the sums of the first rows with kStreams lines. `x` has the order and the units of
// LoadSeveral, whose stretches divide the lines and the groups.
template <typename Format, int kRows>
HWY_NOINLINE void DotInSeveral(Rows<const float> x, WeightLines lines, LineScales scales,
                               Rows<float> out) {
  const Whole d;
  constexpr int64_t kStretch = Format::kSeveral * kLanes;
  hn::Vec<Whole> sums[kRows][kStreams];
  TILERUN_UNROLL for (auto& row : sums) { TILERUN_UNROLL for (auto& sum : row) sum = hn::Zero(d); }
  const int64_t step = BytesOf<Format>(lines.step);
  for (int64_t k = 0, group_end = scales.group; k < lines.length; k += kStretch) {
    if (k == group_end) {
      ++scales.data;
      group_end += scales.group;
    }
    TILERUN_UNROLL for (int j = 0; j < kStreams; ++j) {
      hn::Vec<Whole> right[Format::kSeveral];
      Format::LoadSeveral(reinterpret_cast<const typename Format::Stored*>(lines.data + j * step +
                                                                           BytesOf<Format>(k)),
                          lines.table, right);
      TILERUN_UNROLL for (int r = 0; r < kRows; ++r) {
        const float* const left = x.data + r * x.step + k;
        auto part = hn::Mul(hn::Load(d, left), right[0]);
        TILERUN_UNROLL for (int i = 1; i < Format::kSeveral; ++i) {
          part = hn::MulAdd(hn::Load(d, left + i * kLanes), right[i], part);
        }
        sums[r][j] = hn::MulAdd(part, hn::Set(d, scales.data[j * scales.step]), sums[r][j]);
      }
    }
  }
  TILERUN_UNROLL for (int r = 0; r < kRows; ++r) {
    TILERUN_UNROLL for (int j = 0; j < kStreams; ++j) out.data[r * out.step + j] =
        hn::GetLane(hn::SumOfLanes(d, sums[r][j]));
  }
}

// Has `dot` set a row of sums for kStreams lines at a time, which are far apart. Returns the number
// of lines that this covers.
template <typename Format>
int64_t DotStreams(WeightLines lines, LineScales scales, Rows<float> out,
                   absl::FunctionRef<void(WeightLines, LineScales, Rows<float>)> dot) {
  const Scratch<float> sums(out.count * kStreams);
  const int64_t apart = lines.count / kStreams;
  for (int64_t j = 0; j < apart; ++j) {
    dot({lines.data + j * BytesOf<Format>(lines.step), kStreams, lines.length, apart * lines.step,
         lines.table},
        {scales.data + j * scales.step, apart * scales.step, scales.group},
        {sums.data(), out.count, kStreams});
    for (int64_t i = 0; i < out.count * kStreams; ++i)
      out.data[i / kStreams * out.step + i % kStreams * apart + j] = sums[i];
  }
  return apart * kStreams;
}

// The same, with LoadSeveral. It covers no line unless that suits them.
template <typename Format>
int64_t DotStreamsInSeveral(Rows<const float> x, WeightLines lines, LineScales scales,
                            Rows<float> out) {
  if constexpr (LoadsSeveral<Format>) {
    constexpr int64_t kStretch = Format::kSeveral * kLanes;
    static constexpr float kOne = 1;
    if (scales.data == nullptr) scales = {&kOne, 0, lines.length};
    if (scales.group % kStretch != 0) return 0;
    const Scratch<float> ordered(x.count * lines.length);
    for (int64_t r = 0; r < x.count; ++r) {
      for (int64_t k = 0; k < lines.length; k += kStretch) {
        TILERUN_UNROLL for (int i = 0; i < Format::kSeveral; ++i) {
          for (int64_t l = 0; l < kLanes; ++l) {
            const int64_t element = Interleaves<Format> ? Format::kSeveral * l + i : i * kLanes + l;
            ordered[r * lines.length + k + i * kLanes + l] =
                x.data[r * x.step + k + element] * Format::Unit(i);
          }
        }
      }
    }
    const Rows<const float> left = {ordered.data(), x.count, lines.length};
    return DotStreams<Format>(
        lines, scales, out, [&](WeightLines four, LineScales own, Rows<float> sums) {
          for (int64_t r = 0; r < x.count; r += 2) {
            (r + 1 < x.count ? DotInSeveral<Format, 2>
                             : DotInSeveral<Format, 1>)(From(left, r), four, own, From(sums, r));
          }
        });
  }
  return 0;
}

template <typename Format>
void DotLines(Rows<const float> x, WeightLines lines, LineScales scales, Rows<float> out) {
  const auto dot = [&](WeightLines few, LineScales own, Rows<float> sums) {
    for (int64_t r = 0; r < x.count; ++r) std::fill_n(sums.data + r * sums.step, few.count, 0.0F);
    (scales.data != nullptr ? DotFourLines<Format, true> : DotFourLines<Format, false>)(x, few, own,
                                                                                        sums);
  };
  int64_t done = DotStreamsInSeveral<Format>(x, lines, scales, out);
  if (done == 0) done = DotStreams<Format>(lines, scales, out, dot);
  lines.data += done * BytesOf<Format>(lines.step);
  lines.count -= done;
  scales.data += done * scales.step;
  out.data += done;
  dot(lines, scales, out);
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
          .add_streams = AddStreams<Format>,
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
  if (type == ElementType::kPred) return CodeFor<Pred>();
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
