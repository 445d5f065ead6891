#include "targets/cpu/products/gemm_block.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/arithmetic.h"
#include "targets/cpu/library/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/products/gemm_block.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "targets/cpu/library/transpose-inl.h"
#include "targets/cpu/products/multiply_adds-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tilerun::library::HWY_NAMESPACE {
namespace {

// A tile takes 12 of 16 registers, or 24 of the 32 that AVX-512 and NEON have.
constexpr int kPanelVectors = HWY_ARCH_X86 && HWY_MAX_BYTES < 64 ? 2 : 4;

// Whether loads and stores leave masked lanes untouched.
constexpr bool kHasMasks = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

template <typename T>
constexpr int64_t kPanelColumns = kPanelVectors * kLanes<T>;

// Packs the rows [first, end) of kSide columns.
template <typename T>
void PackSide(OffsetMatrix<const T> from, int64_t first, int64_t end, int64_t width, T* to) {
  constexpr int64_t kN = kSide<T>;
  int64_t columns[kN];
  std::copy_n(from.columns, kN, columns);
  const bool is_run = IsRun(columns, kN);
  for (int64_t k = first; k < end;) {
    const T* source = from.data + from.rows[k];
    if (is_run) {
      std::memcpy(to + k++ * width, source + columns[0], kN * sizeof(T));
    } else if (k + kN <= end && IsRun(from.rows + k, kN)) {
      TransposeSquares(hn::CappedTag<T, kN>(), source, columns, to + k * width, Multiples{width});
      k += kN;
    } else {
      TILERUN_UNROLL for (int64_t n = 0; n < kN; ++n) to[k * width + n] = source[columns[n]];
      ++k;
    }
  }
}

// Packs `width` columns that are not all neighbours, as rows of that width.
template <typename T>
void PackScatteredPanel(OffsetMatrix<const T> from, int64_t depth, int64_t width, T* to) {
  const hn::ScalableTag<T> d;
  const bool depth_is_run = width > 0 && IsRun(from.rows, depth);
  for (int64_t j = 0; j < width; j += kLanes<T>) {
    const int64_t* const columns = from.columns + j;
    int64_t k = 0;
    if (IsRun(columns, kLanes<T>)) {
      for (; k < depth; ++k)
        hn::Store(hn::LoadU(d, from.data + from.rows[k] + columns[0]), d, to + k * width + j);
    }
    for (; depth_is_run && k + kSide<T> <= depth; k += kSide<T>) {
      TransposeSquares(d, from.data + from.rows[k], columns, to + k * width + j, Multiples{width});
    }
    for (int64_t n = 0; k < depth && n < kLanes<T>; n += kSide<T>) {
      PackSide<T>({from.data, from.rows, columns + n}, k, depth, width, to + j + n);
    }
  }
}

// Packs panels whose columns are neighbours. A few rows at a time cross all the panels, so that
// memory is read in long streams.
template <typename T>
void PackContiguousPanels(OffsetMatrix<const T> rhs, int64_t depth, int64_t first_column,
                          int64_t end_column, T* packed) {
  constexpr int64_t kRowsAtOnce = 8;
  const hn::ScalableTag<T> d;
  for (int64_t first = 0; first < depth; first += kRowsAtOnce) {
    const int64_t last = std::min(first + kRowsAtOnce, depth);
    for (int64_t column = first_column; column < end_column; column += kPanelColumns<T>) {
      const T* from = rhs.data + rhs.columns[column];
      T* to = packed + column * depth;
      for (int64_t k = first; k < last; ++k) {
        const T* row = from + rhs.rows[k];
        __builtin_prefetch(from + rhs.rows[std::min(k + kRowsAtOnce, depth - 1)]);
        TILERUN_UNROLL for (int64_t j = 0; j < kPanelColumns<T>; j += kLanes<T>) {
          hn::Store(hn::LoadU(d, row + j), d, to + k * kPanelColumns<T> + j);
        }
      }
    }
  }
}

template <typename T>
void PackRhs(OffsetMatrix<const T> rhs, int64_t depth, int64_t columns, T* to) {
  for (int64_t j = 0; j < columns; j += kPanelColumns<T>) {
    const int64_t first = j;
    while (j + kPanelColumns<T> <= columns && IsRun(rhs.columns + j, kPanelColumns<T>)) {
      j += kPanelColumns<T>;
    }
    if (first < j) PackContiguousPanels(rhs, depth, first, j, to);
    const int64_t width = RoundUp(std::min(kPanelColumns<T>, columns - j), kLanes<T>);
    PackScatteredPanel<T>({rhs.data, rhs.rows, rhs.columns + j}, depth, width, to + j * depth);
  }
}

template <typename T>
void PackLhs(OffsetMatrix<const T> lhs, int64_t row_count, int64_t depth, T* packed) {
  const int64_t* columns = lhs.columns;
  constexpr int64_t kColumnsAtOnce = 16;
  for (int64_t first = 0; first < depth; first += kColumnsAtOnce) {
    const int64_t last = std::min(first + kColumnsAtOnce, depth);
    for (int64_t i = 0; i < row_count; i += kRegisterTileRows) {
      const int64_t* rows = lhs.rows + i;
      T* to = packed + i * depth;
      if (IsRun(rows, kRegisterTileRows)) {
        const T* from = lhs.data + rows[0];
        for (int64_t k = first; k < last; ++k) {
          __builtin_prefetch(from + columns[std::min(k + kColumnsAtOnce, depth - 1)]);
          std::memcpy(to + k * kRegisterTileRows, from + columns[k], kRegisterTileRows * sizeof(T));
        }
        continue;
      }
      for (int64_t k = first; k < last; ++k) {
        TILERUN_UNROLL for (int64_t r = 0; r < kRegisterTileRows; ++r) {
          to[k * kRegisterTileRows + r] = lhs.data[rows[r] + columns[k]];
        }
      }
    }
  }
}

// Stores a register tile whose columns are not whole vectors of neighbours.
template <typename T, typename Sum>
HWY_NOINLINE void ScatterRegisterTile(const GemmBlock<T>& strip, const Panel<T>& panel,
                                      const Sum* tile) {
  const int64_t* columns = strip.out.columns + panel.first_column;
  for (int64_t r = 0; r < strip.rows; ++r, tile += kPanelColumns<T>) {
    Sum* out = reinterpret_cast<Sum*>(strip.out.data) + strip.out.rows[r];
    if (strip.accumulate) {
      for (int64_t j = 0; j < panel.columns; ++j) out[columns[j]] += tile[j];
    } else {
      for (int64_t j = 0; j < panel.columns; ++j) out[columns[j]] = tile[j];
    }
  }
}

template <typename T, typename Step, int kRows, int kVectors>
HWY_NOINLINE void MultiplyRegisterTile(const GemmBlock<T>& strip, const Panel<T>& panel) {
  using Sum = typename Step::Sum;
  const hn::ScalableTag<T> words;
  const hn::ScalableTag<Sum> d;
  using Vector = hn::Vec<decltype(d)>;
  T* const out = strip.out.data + strip.out.columns[panel.first_column];
  const T* lhs[kRows];
  Vector sums[kRows][kVectors];
  TILERUN_UNROLL for (int r = 0; r < kRows; ++r) {
    lhs[r] = strip.lhs.data + strip.lhs.rows[r];
    TILERUN_UNROLL for (int v = kVectors - 1; v >= 0; v -= 64 / sizeof(Vector)) {
      __builtin_prefetch(out + strip.out.rows[r] + (v + 1) * kLanes<T> - 1);
    }
    TILERUN_UNROLL for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = hn::Zero(d);
      if (hwy::IsFloat<Sum>() || strip.initial_sums == nullptr) continue;
      sums[r][v] =
          hn::BitCast(d, hn::LoadU(words, strip.initial_sums + panel.first_column + v * kLanes<T>));
    }
  }

  const T* rhs = panel.rhs;
  const int64_t rhs_step = panel.rhs_step;
  const int64_t* column = strip.lhs.columns;
  const int64_t* const end = column + strip.depth;
  const auto step = [&]() __attribute__((always_inline)) HWY_ATTR {
    Vector right[kVectors];
    TILERUN_UNROLL for (int v = 0; v < kVectors; ++v) {
      right[v] = hn::BitCast(d, hn::LoadU(words, rhs + v * kLanes<T>));
    }
    TILERUN_UNROLL for (int r = 0; r < kRows; ++r) {
      const Vector left = hn::BitCast(d, hn::Set(words, lhs[r][*column]));
      TILERUN_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = Step::MulAdd(left, right[v], sums[r][v]);
      }
    }
    rhs += rhs_step;
    ++column;
  };
  for (const uintptr_t line : strip.ahead) {
    __builtin_prefetch(std::bit_cast<const void*>(line), 0, 2);
    step();
  }
  while (column != end) step();

  const int64_t last_lanes = panel.columns - (kVectors - 1) * kLanes<T>;
  if (!panel.out_is_contiguous || (!kHasMasks && last_lanes < kLanes<T>)) {
    HWY_ALIGN Sum tile[kRows * kPanelColumns<T>];
    TILERUN_UNROLL for (int r = 0; r < kRows; ++r) {
      TILERUN_UNROLL for (int v = 0; v < kVectors; ++v) {
        hn::Store(sums[r][v], d, tile + r * kPanelColumns<T> + v * kLanes<T>);
      }
    }
    ScatterRegisterTile(strip, panel, tile);
    return;
  }
  const bool accumulate = strip.accumulate;
  const bool has_last_row = strip.rows == kRows;
  const int64_t* out_rows = strip.out.rows;
  TILERUN_UNROLL for (int r = 0; r < kRows; ++r) {
    if (r == kRows - 1 && !has_last_row) break;
    Sum* row = reinterpret_cast<Sum*>(out) + out_rows[r];
    TILERUN_UNROLL for (int v = 0; v < kVectors; ++v) {
      Sum* to = row + v * kLanes<T>;
      if (kHasMasks && v == kVectors - 1 && last_lanes < kLanes<T>) {
        const auto mask = hn::FirstN(d, last_lanes);
        hn::BlendedStore(accumulate ? hn::Add(sums[r][v], hn::MaskedLoad(mask, d, to)) : sums[r][v],
                         mask, d, to);
        continue;
      }
      hn::StoreU(accumulate ? hn::Add(sums[r][v], hn::LoadU(d, to)) : sums[r][v], d, to);
    }
  }
}

// Picks the smallest tile that covers the strip's rows and the panel's vectors.
template <typename T, typename Step, int kVectors = kPanelVectors>
HWY_INLINE void MultiplyFittingRegisterTile(const GemmBlock<T>& strip, const Panel<T>& panel) {
  if constexpr (kVectors > 1) {
    if (panel.columns <= (kVectors - 1) * kLanes<T>) {
      return MultiplyFittingRegisterTile<T, Step, kVectors - 1>(strip, panel);
    }
  }
  if (strip.rows > 4) return MultiplyRegisterTile<T, Step, 6, kVectors>(strip, panel);
  if (strip.rows > 2) return MultiplyRegisterTile<T, Step, 4, kVectors>(strip, panel);
  MultiplyRegisterTile<T, Step, 2, kVectors>(strip, panel);
}

// A strip of lhs stays in the first-level cache while the panels of rhs stream past it.
template <typename T, typename Step>
void MultiplyBlock(const GemmBlock<T>& block) {
  const int64_t panel_count = std::ssize(block.panels);
  std::span<const uintptr_t> ahead = block.ahead;
  const int64_t share =
      std::min(CeilDiv(std::ssize(ahead), CeilDiv(block.rows, kRegisterTileRows) * panel_count),
               block.depth);
  GemmBlock<T> strip = block;
  for (int64_t i = 0; i < block.rows; i += kRegisterTileRows) {
    strip.rows = std::min(kRegisterTileRows, block.rows - i);
    strip.lhs.rows = block.lhs.rows + i;
    strip.out.rows = block.out.rows + i;
    for (int64_t p = 0; p < panel_count; ++p) {
      // Each register tile fetches one more cache line of the next strip's rows.
      const int64_t k = p * int64_t{64 / sizeof(T)};
      if (i + kRegisterTileRows < block.rows && k < block.depth) {
        const T* next = block.lhs.data + block.lhs.columns[k];
        TILERUN_UNROLL for (int r = 0; r < kRegisterTileRows; ++r) {
          __builtin_prefetch(next + strip.lhs.rows[kRegisterTileRows + r], 0, 2);
        }
      }
      strip.ahead = ahead.first(std::min(share, std::ssize(ahead)));
      ahead = ahead.subspan(strip.ahead.size());
      MultiplyFittingRegisterTile<T, Step>(strip, block.panels[p]);
    }
  }
}

template <typename T, typename Step>
GemmCode<T> CodeFor() {
  return {kLanes<T>, kPanelColumns<T>, PackRhs<T>, PackLhs<T>, MultiplyBlock<T, Step>};
}

}  // namespace

std::optional<GemmCode<float>> FloatGemmCode(Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::kFloats) return CodeFor<float, Floats<float>>();
  if (arithmetic == Arithmetic::kIntegers) return CodeFor<float, Integers>();
  if (arithmetic == Arithmetic::kS16Pairs) return CodeFor<float, S16Pairs>();
#if HWY_TARGET == HWY_AVX3
  if (arithmetic == Arithmetic::kBf16Pairs && Bf16Pairs::IsSupported()) {
    return CodeFor<float, Bf16Pairs>();
  }
#endif
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)
  if (arithmetic == Arithmetic::kByteQuads && ByteQuads::IsSupported()) {
    return CodeFor<float, ByteQuads>();
  }
#endif
  return std::nullopt;
}

GemmCode<double> DoubleGemmCode() { return CodeFor<double, Floats<double>>(); }

}  // namespace tilerun::library::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilerun::library {

HWY_EXPORT(FloatGemmCode);
HWY_EXPORT(DoubleGemmCode);

template <>
std::optional<GemmCode<float>> BestGemmCode(Arithmetic arithmetic) {
  return HWY_DYNAMIC_DISPATCH(FloatGemmCode)(arithmetic);
}

template <>
std::optional<GemmCode<double>> BestGemmCode(Arithmetic /*arithmetic*/) {
  return HWY_DYNAMIC_DISPATCH(DoubleGemmCode)();
}

}  // namespace tilerun::library
#endif
