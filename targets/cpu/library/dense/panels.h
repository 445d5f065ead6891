// The order of work that Cholesky, LU and QR share.
#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "targets/cpu/library/dense/matrix.h"

namespace tilerun::library {

// A matrix's columns in blocks, whose width follows from the shape alone. Those that cross the
// diagonal are panels.
class ColumnBlocks {
 public:
  ColumnBlocks(int64_t rows, int64_t columns, int64_t most_width)
      : rows_(rows),
        columns_(columns),
        diagonal_(std::min(rows, columns)),
        width_(std::clamp<int64_t>(columns / 8 / 16 * 16, 32, most_width)) {}

  int64_t width() const { return width_; }
  int64_t panel_count() const { return CeilDiv(diagonal_, width_); }
  int64_t count() const { return panel_count() + CeilDiv(columns_ - diagonal_, width_); }

  Range operator[](int64_t block) const {
    const int64_t beyond = block - panel_count();
    const int64_t first = beyond < 0 ? block * width_ : diagonal_ + beyond * width_;
    return {first, std::min(first + width_, beyond < 0 ? diagonal_ : columns_)};
  }

  // Factors each panel, and then has it update each later block. The task that updates the next
  // panel goes on to factor it, while other threads take the rest.
  template <typename T>
  void Sweep(absl::FunctionRef<void(int64_t panel)> factor,
             absl::FunctionRef<void(int64_t panel, int64_t block)> update) const {
    if (diagonal_ > 0) factor(0);
    for (int64_t panel = 0; panel < panel_count(); ++panel) {
      const int64_t first = panel * width_;
      const double cycles = ProductCycles<T>(rows_ - first, width_, columns_ - first);
      ForEachTask(count() - panel - 1, UsefulThreads(cycles / 2) > 1, [&](int64_t task) {
        update(panel, panel + 1 + task);
        if (task == 0 && panel + 1 < panel_count()) factor(panel + 1);
      });
    }
  }

 private:
  int64_t rows_, columns_, diagonal_, width_;
};

// A panel is halved until it is this narrow, or fits the nearest cache. Then it is factored a
// column at a time.
template <typename T>
bool IsLeaf(const Matrix<T>& panel, int64_t most_columns) {
  return panel.columns <= 8 ||
         (panel.columns <= most_columns && panel.rows * panel.columns * sizeof(T) <= 32 << 10);
}

inline int64_t FirstHalf(int64_t size) { return RoundUp(size / 2, 8); }

}  // namespace tilerun::library
