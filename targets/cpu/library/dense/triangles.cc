#include "targets/cpu/library/dense/triangles.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "targets/cpu/library/dense/lines.h"
#include "targets/cpu/library/dense/panels.h"

namespace tilerun::library {
namespace {

constexpr int64_t kMostPanelWidth = 128;
constexpr int64_t kMostLeafSide = 16;

// The rows of b are contiguous.
template <typename T>
void SolveByHalves(const Matrix<T>& a, Triangle triangle, const Matrix<T>& b) {
  const int64_t n = a.rows;
  if (n > kMostLeafSide) {
    Range first = {0, FirstHalf(n)};
    Range second = {first.end, n};
    if (!triangle.is_lower) std::swap(first, second);
    SolveByHalves(a.Part(first, first), triangle, b.Rows(first));
    SubtractProduct(b.Rows(second), a.Part(second, first), b.Rows(first));
    return SolveByHalves(a.Part(second, second), triangle, b.Rows(second));
  }
  const LineCode<T>& code = BestLineCode<T>();
  T factors[kMostLeafSide];
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = triangle.is_lower ? step : n - 1 - step;
    const int64_t solved = triangle.is_lower ? 0 : i + 1;
    for (int64_t k = 0; k < step; ++k) factors[k] = a.ValueAt(i, solved + k);
    if (step > 0) code.subtract(&b(i, 0), b.columns, {&b(solved, 0), b.row_step, step}, factors);
    if (!triangle.has_unit_diagonal) code.scale(&b(i, 0), b.columns, T{1} / a.ValueAt(i, i));
  }
}

// In these two, the columns of the panel are contiguous.
template <typename T>
bool FactorCholeskyPanel(const Matrix<T>& panel) {
  constexpr int64_t kMostLeafColumns = 32;
  if (!IsLeaf(panel, kMostLeafColumns)) {
    const int64_t half = FirstHalf(panel.columns);
    const Matrix<T> left = panel.Columns({0, half});
    if (!FactorCholeskyPanel(left)) return false;
    SubtractProduct(panel.From(half, half), left.From(half, 0),
                    left.Rows({half, panel.columns}).Adjoint());
    return FactorCholeskyPanel(panel.From(half, half));
  }
  const LineCode<T>& code = BestLineCode<T>();
  T factors[kMostLeafColumns];
  for (int64_t j = 0; j < panel.columns; ++j) {
    for (int64_t k = 0; k < j; ++k) factors[k] = Conjugate(panel(j, k));
    code.subtract(&panel(j, j), panel.rows - j, {&panel(j, 0), panel.column_step, j}, factors);
    const RealOf<T> square = std::real(panel(j, j));
    if (square <= 0) return false;
    const RealOf<T> diagonal = std::sqrt(square);
    code.scale(&panel(j, j), panel.rows - j, 1 / diagonal);
    panel(j, j) = diagonal;
  }
  return true;
}

template <typename T>
void SwapRows(const Matrix<T>& a, Range steps, const int32_t* pivots) {
  if (a.column_step == 1) {
    constexpr int64_t kAhead = 3;
    const LineCode<T>& code = BestLineCode<T>();
    for (int64_t i = steps.begin; i < steps.end; ++i) {
      const int64_t later = std::min(i + kAhead, steps.end - 1);
      for (int64_t j = 0; j < a.columns; j += 64 / sizeof(T)) {
        __builtin_prefetch(&a(later, j));
        __builtin_prefetch(&a(pivots[later], j));
      }
      if (pivots[i] != i) code.swap(&a(i, 0), &a(pivots[i], 0), a.columns);
    }
    return;
  }
  for (int64_t j = 0; j < a.columns; ++j) {
    for (int64_t i = steps.begin; i < steps.end; ++i) std::swap(a(i, j), a(pivots[i], j));
  }
}

template <typename T>
void FactorLuPanel(const Matrix<T>& panel, int32_t* pivots) {
  if (!IsLeaf(panel, kMostLeafSide)) {
    const Range first = {0, FirstHalf(panel.columns)};
    const Range second = {first.end, panel.columns};
    FactorLuPanel(panel.Columns(first), pivots);
    SwapRows(panel.Columns(second), first, pivots);
    SolveTriangle(panel.Part(first, first), {.has_unit_diagonal = true}, panel.Part(first, second));
    const Matrix<T> rest = panel.From(first.end, first.end);
    SubtractProduct(rest, panel.Part({first.end, panel.rows}, first), panel.Part(first, second));
    FactorLuPanel(rest, pivots + first.end);
    for (int64_t i = second.begin; i < second.end; ++i)
      pivots[i] += static_cast<int32_t>(first.end);
    return SwapRows(panel.Columns(first), second, pivots);
  }
  const LineCode<T>& code = BestLineCode<T>();
  for (int64_t j = 0; j < panel.columns; ++j) {
    T* const column = &panel(0, j);
    for (int64_t k = 0; k + 1 < j; ++k) {
      const T factor = column[k];
      for (int64_t i = k + 1; i < j; ++i) column[i] -= Times(panel(i, k), factor);
    }
    const int64_t below = panel.rows - j;
    code.subtract(column + j, below, {&panel(j, 0), panel.column_step, j}, column);
    const int64_t best = j + code.find_largest(column + j, below);
    pivots[j] = static_cast<int32_t>(best);
    for (int64_t k = 0; k < panel.columns; ++k) std::swap(panel(j, k), panel(best, k));
    if (column[j] != T{0}) code.scale(column + j + 1, below - 1, T{1} / column[j]);
  }
}

}  // namespace

template <typename T>
bool FactorCholesky(const Matrix<T>& a) {
  const ColumnBlocks blocks(a.rows, a.columns, kMostPanelWidth);
  const auto below = [&](int64_t block, Range columns) {
    return a.Part({blocks[block].begin, a.rows}, columns);
  };
  std::atomic<bool> failed = false;
  blocks.Sweep<T>(
      [&](int64_t k) {
        if (failed) return;
        const Matrix<T> part = below(k, blocks[k]);
        const ColumnMajor<T> panel(part.rows, part.columns);
        Copy(part, panel);
        failed = !FactorCholeskyPanel(panel);
        Copy(panel, part);
      },
      [&](int64_t k, int64_t j) {
        if (failed) return;
        SubtractProduct(below(j, blocks[j]), below(j, blocks[k]),
                        a.Part(blocks[j], blocks[k]).Adjoint());
      });
  return !failed;
}

template <typename T>
void FactorLu(const Matrix<T>& a, int32_t* pivots) {
  const ColumnBlocks blocks(a.rows, a.columns, kMostPanelWidth);
  blocks.Sweep<T>(
      [&](int64_t k) {
        const Range steps = blocks[k];
        const Matrix<T> part = a.Part({steps.begin, a.rows}, steps);
        const ColumnMajor<T> panel(part.rows, part.columns);
        Copy(part, panel);
        FactorLuPanel(panel, pivots + steps.begin);
        Copy(panel, part);
        for (int64_t i = steps.begin; i < steps.end; ++i)
          pivots[i] += static_cast<int32_t>(steps.begin);
      },
      [&](int64_t k, int64_t j) {
        const Range steps = blocks[k];
        const Range below = {steps.end, a.rows};
        const Matrix<T> block = a.Columns(blocks[j]);
        SwapRows(block, steps, pivots);
        SolveByHalves(a.Part(steps, steps), {.has_unit_diagonal = true}, block.Rows(steps));
        SubtractProduct(block.Rows(below), a.Part(below, steps), block.Rows(steps));
      });
  // Other tasks were reading the earlier panels, so those take their later swaps only now.
  const int64_t step_count = std::min(a.rows, a.columns);
  ShareRange(blocks.panel_count(), ProductCycles<T>(step_count, 4, blocks.width()),
             [&](Range some) {
               for (int64_t k = some.begin; k < some.end; ++k)
                 SwapRows(a.Columns(blocks[k]), {blocks[k].end, step_count}, pivots);
             });
}

template <typename T>
void SolveTriangle(const Matrix<T>& a, Triangle triangle, const Matrix<T>& b) {
  if (b.rows == 0 || b.columns == 0) return;
  const int64_t width = std::clamp<int64_t>(b.columns / 8, 64, kMostPanelWidth);
  const int64_t parts = CeilDiv(b.columns, width);
  const double cycles = ProductCycles<T>(a.rows, a.rows, b.columns);
  ForEachTask(parts, UsefulThreads(cycles) > 1, [&](int64_t part) {
    const Matrix<T> sides = b.Columns(PartOf(b.columns, parts, part, /*unit=*/16));
    if (parts == 1 && (b.column_step == 1 || b.columns == 1)) return SolveByHalves(a, triangle, b);
    const ColumnMajor<T> transposed(sides.columns, sides.rows);
    Copy(sides, transposed.Transposed());
    SolveByHalves(a, triangle, transposed.Transposed());
    Copy(transposed.Transposed(), sides);
  });
}

#define TILERUN_INSTANTIATE(T)                        \
  template bool FactorCholesky(const Matrix<T>&);     \
  template void FactorLu(const Matrix<T>&, int32_t*); \
  template void SolveTriangle(const Matrix<T>&, Triangle, const Matrix<T>&);
TILERUN_FOR_EACH_DENSE_TYPE(TILERUN_INSTANTIATE)

}  // namespace tilerun::library
