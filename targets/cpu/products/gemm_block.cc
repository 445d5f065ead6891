#include "targets/cpu/products/gemm_block.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "targets/cpu/library/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/products/gemm_block.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "targets/cpu/library/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tilerun::library::HWY_NAMESPACE {
namespace {

// A tile takes 12 of 16 registers, or 24 of the 32 that AVX-512 and NEON have.
constexpr int kPanelVectors = HWY_ARCH_X86 && HWY_MAX_BYTES < 64 ? 2 : 4;

template <typename T>
constexpr int64_t kPanelColumns = kPanelVectors * kLanes<T>;

constexpr int64_t kMaxPanels = 64;

// A few vectors' worth of columns, the unit in which rhs is packed and the result is computed.
template <typename T>
struct Panel {
  int64_t first_column;
  int64_t columns;
  int vectors;
  bool out_is_contiguous;
  const T* rhs;
  int64_t rhs_step;
};

// Packs `width` columns that are not neighbours, as rows of that width.
template <typename T>
void PackScatteredPanel(OffsetMatrix<const T> from, int64_t depth, int64_t width, T* to) {
  constexpr int64_t kN = kSide<T>;
  const bool depth_is_run = IsRun(from.rows, depth);
  for (int64_t j = 0; j < width; j += kN) {
    int64_t columns[kN];
    std::copy_n(from.columns + j, kN, columns);
    if (IsRun(columns, kN)) {
      for (int64_t k = 0; k < depth; ++k) {
        std::memcpy(to + k * width + j, from.data + from.rows[k] + columns[0], kN * sizeof(T));
      }
      continue;
    }
    for (int64_t k = 0; k < depth;) {
      const T* source = from.data + from.rows[k];
      if (k + kN <= depth && (depth_is_run || IsRun(from.rows + k, kN))) {
        TransposeSquare(source, columns, to + k * width + j, Multiples{width});
        k += kN;
      } else {
        TILERUN_UNROLL for (int64_t n = 0; n < kN; ++n) to[k * width + j + n] = source[columns[n]];
        ++k;
      }
    }
  }
}

// Packs panels whose columns are neighbours. A few rows at a time cross all the panels, so that
// memory is read in long streams.
template <typename T>
void PackContiguousPanels(const GemmBlock<T>& block, const int64_t* first_columns, int64_t count) {
  constexpr int64_t kRowsAtOnce = 8;
  const hn::ScalableTag<T> d;
  const int64_t depth = block.depth;
  const int64_t* rows = block.rhs.rows;
  for (int64_t first = 0; first < depth; first += kRowsAtOnce) {
    const int64_t last = std::min(first + kRowsAtOnce, depth);
    for (int64_t p = 0; p < count; ++p) {
      const T* from = block.rhs.data + block.rhs.columns[first_columns[p]];
      T* to = block.packed_rhs + first_columns[p] * depth;
      for (int64_t k = first; k < last; ++k) {
        const T* row = from + rows[k];
        __builtin_prefetch(from + rows[std::min(k + kRowsAtOnce, depth - 1)]);
        TILERUN_UNROLL for (int64_t j = 0; j < kPanelColumns<T>; j += kLanes<T>) {
          hn::Store(hn::LoadU(d, row + j), d, to + k * kPanelColumns<T> + j);
        }
      }
    }
  }
}

// Describes up to kMaxPanels panels from `first_column` on, packs them, and returns their number.
template <typename T>
int64_t PreparePanels(const GemmBlock<T>& block, int64_t first_column, Panel<T>* panels) {
  int64_t contiguous[kMaxPanels];
  int64_t contiguous_count = 0;
  int64_t count = 0;
  for (int64_t j = first_column; j < block.columns && count < kMaxPanels; j += kPanelColumns<T>) {
    const int64_t columns = std::min(kPanelColumns<T>, block.columns - j);
    const int64_t width = RoundUp(columns, kLanes<T>);
    T* packed = block.packed_rhs + j * block.depth;
    Panel<T>& panel = panels[count++];
    panel = {.first_column = j,
             .columns = columns,
             .vectors = static_cast<int>(width / kLanes<T>),
             .out_is_contiguous = IsRun(block.out.columns + j, width),
             .rhs = packed,
             .rhs_step = width};
    const bool is_run = IsRun(block.rhs.columns + j, width);
    if (is_run && block.rhs_step != 0) {
      panel.rhs = block.rhs.data + block.rhs.rows[0] + block.rhs.columns[j];
      panel.rhs_step = block.rhs_step;
    } else if (is_run && width == kPanelColumns<T>) {
      contiguous[contiguous_count++] = j;
    } else {
      PackScatteredPanel<T>({block.rhs.data, block.rhs.rows, block.rhs.columns + j}, block.depth,
                            width, packed);
    }
  }
  if (contiguous_count > 0) PackContiguousPanels(block, contiguous, contiguous_count);
  return count;
}

// Packs rows of lhs so that each register tile's are together, one column after another.
template <typename T>
void PackLhs(const GemmBlock<T>& block, int64_t first_row, int64_t row_count) {
  const int64_t depth = block.depth;
  const int64_t* columns = block.lhs.columns;
  constexpr int64_t kColumnsAtOnce = 16;
  for (int64_t first = 0; first < depth; first += kColumnsAtOnce) {
    const int64_t last = std::min(first + kColumnsAtOnce, depth);
    for (int64_t i = 0; i < row_count; i += kRegisterTileRows) {
      const int64_t* rows = block.lhs.rows + first_row + i;
      T* to = block.packed_lhs + i * depth;
      if (IsRun(rows, kRegisterTileRows)) {
        const T* from = block.lhs.data + rows[0];
        for (int64_t k = first; k < last; ++k) {
          __builtin_prefetch(from + columns[std::min(k + kColumnsAtOnce, depth - 1)]);
          std::memcpy(to + k * kRegisterTileRows, from + columns[k], kRegisterTileRows * sizeof(T));
        }
        continue;
      }
      for (int64_t k = first; k < last; ++k) {
        TILERUN_UNROLL for (int64_t r = 0; r < kRegisterTileRows; ++r) {
          to[k * kRegisterTileRows + r] = block.lhs.data[rows[r] + columns[k]];
        }
      }
    }
  }
}

// One row of tiles.
template <typename T>
struct Strip {
  int64_t rows;
  int64_t depth;
  OffsetMatrix<const T> lhs;
  OffsetMatrix<T> out;
  bool accumulate;
};

template <typename T>
HWY_NOINLINE void ScatterRegisterTile(const Strip<T>& strip, const Panel<T>& panel, const T* tile) {
  const int64_t* columns = strip.out.columns + panel.first_column;
  for (int64_t r = 0; r < strip.rows; ++r, tile += kPanelColumns<T>) {
    T* out = strip.out.data + strip.out.rows[r];
    if (strip.accumulate) {
      for (int64_t j = 0; j < panel.columns; ++j) out[columns[j]] += tile[j];
    } else {
      for (int64_t j = 0; j < panel.columns; ++j) out[columns[j]] = tile[j];
    }
  }
}

template <typename T, int kRows, int kVectors>
HWY_NOINLINE void MultiplyRegisterTile(const Strip<T>& strip, const Panel<T>& panel) {
  const hn::ScalableTag<T> d;
  using Vector = hn::Vec<decltype(d)>;
  T* const out = strip.out.data + strip.out.columns[panel.first_column];
  const T* lhs[kRows];
  Vector sums[kRows][kVectors];
  TILERUN_UNROLL for (int r = 0; r < kRows; ++r) {
    lhs[r] = strip.lhs.data + strip.lhs.rows[r];
    __builtin_prefetch(out + strip.out.rows[r] + kVectors * kLanes<T> - 1);
    TILERUN_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(d);
  }

  const T* rhs = panel.rhs;
  const int64_t rhs_step = panel.rhs_step;
  const int64_t* column = strip.lhs.columns;
  const int64_t* const end = column + strip.depth;
  do {
    Vector right[kVectors];
    TILERUN_UNROLL for (int v = 0; v < kVectors; ++v) right[v] = hn::LoadU(d, rhs + v * kLanes<T>);
    TILERUN_UNROLL for (int r = 0; r < kRows; ++r) {
      const Vector left = hn::Set(d, lhs[r][*column]);
      TILERUN_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = hn::MulAdd(left, right[v], sums[r][v]);
      }
    }
    rhs += rhs_step;
  } while (++column != end);

  if (!panel.out_is_contiguous) {
    HWY_ALIGN T tile[kRows * kPanelColumns<T>];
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
    T* row = out + out_rows[r];
    TILERUN_UNROLL for (int v = 0; v < kVectors; ++v) {
      T* to = row + v * kLanes<T>;
      hn::StoreU(accumulate ? hn::Add(sums[r][v], hn::LoadU(d, to)) : sums[r][v], d, to);
    }
  }
}

// Picks the smallest tile that covers the strip's rows and the panel's vectors.
template <typename T, int kVectors = kPanelVectors>
HWY_INLINE void MultiplyFittingRegisterTile(const Strip<T>& strip, const Panel<T>& panel) {
  if constexpr (kVectors > 1) {
    if (panel.vectors < kVectors) return MultiplyFittingRegisterTile<T, kVectors - 1>(strip, panel);
  }
  if (strip.rows > 4) return MultiplyRegisterTile<T, 6, kVectors>(strip, panel);
  if (strip.rows > 2) return MultiplyRegisterTile<T, 4, kVectors>(strip, panel);
  MultiplyRegisterTile<T, 2, kVectors>(strip, panel);
}

// A strip of lhs stays in the first-level cache while the panels of rhs stream past it.
template <typename T>
void MultiplyBlock(const GemmBlock<T>& block) {
  static constexpr int64_t kPackedRegisterTileRows[kRegisterTileRows] = {0, 1, 2, 3, 4, 5};
  for (int64_t j = 0; j < block.columns; j += kMaxPanels * kPanelColumns<T>) {
    Panel<T> panels[kMaxPanels];
    const int64_t panel_count = PreparePanels(block, j, panels);
    Strip<T> strip = {
        .depth = block.depth, .lhs = block.lhs, .out = block.out, .accumulate = block.accumulate};
    for (int64_t i = 0; i < block.rows; i += kRegisterTileRows) {
      strip.rows = std::min(kRegisterTileRows, block.rows - i);
      strip.lhs.rows = block.lhs.rows + i;
      strip.out.rows = block.out.rows + i;
      if (block.packed_lhs != nullptr) {
        if (i % kPackedRows == 0) PackLhs(block, i, std::min(kPackedRows, block.rows - i));
        strip.lhs = {block.packed_lhs + i % kPackedRows * block.depth, kPackedRegisterTileRows,
                     block.packed_lhs_columns};
      }
      const bool prefetch = block.packed_lhs == nullptr && i + kRegisterTileRows < block.rows;
      for (int64_t p = 0; p < panel_count; ++p) {
        // Each register tile fetches one more cache line of the next strip's rows.
        if (const int64_t k = p * int64_t{64 / sizeof(T)}; prefetch && k < block.depth) {
          const T* next = block.lhs.data + block.lhs.columns[k];
          TILERUN_UNROLL for (int r = 0; r < kRegisterTileRows; ++r) {
            __builtin_prefetch(next + strip.lhs.rows[kRegisterTileRows + r], 0, 2);
          }
        }
        MultiplyFittingRegisterTile(strip, panels[p]);
      }
    }
  }
}

}  // namespace

GemmCode<float> FloatGemmCode() {
  return {kLanes<float>, kPanelColumns<float>, MultiplyBlock<float>};
}

GemmCode<double> DoubleGemmCode() {
  return {kLanes<double>, kPanelColumns<double>, MultiplyBlock<double>};
}

}  // namespace tilerun::library::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilerun::library {

HWY_EXPORT(FloatGemmCode);
HWY_EXPORT(DoubleGemmCode);

template <>
GemmCode<float> BestGemmCode() {
  return HWY_DYNAMIC_DISPATCH(FloatGemmCode)();
}

template <>
GemmCode<double> BestGemmCode() {
  return HWY_DYNAMIC_DISPATCH(DoubleGemmCode)();
}

}  // namespace tilerun::library
#endif
