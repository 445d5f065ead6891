#include "compiler/eval/matmul.h"

#include <algorithm>

#include "compiler/eval/arrays.h"
#include "compiler/eval/compute_type.h"

namespace tilerun::eval {
namespace {

// Products are summed in blocks of this many, which keeps long sums accurate and a panel of the
// right side in cache.
constexpr int64_t kDepthBlock = 256;

// With this many rows, the sums of a register tile fill half of the vector registers.
constexpr int kRegisterTileRows = 4;
template <typename T>
constexpr int kRegisterTileColumns = 32 / sizeof(T);

template <typename T>
T Dot(const T* x, const T* y, int64_t count) {
  constexpr int kLanes = kRegisterTileColumns<T>;
  if (count > kLanes * kDepthBlock) {
    const int64_t half = count / 2;
    return Dot(x, y, half) + Dot(x + half, y + half, count - half);
  }
  T sums[kLanes] = {};
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
#pragma GCC unroll 8
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] += Multiply(x[i + lane], y[i + lane]);
  }
  T total = {};
  for (const T& sum : sums) total += sum;
  for (; i < count; ++i) total += Multiply(x[i], y[i]);
  return total;
}

// Adds kRows rows of the left side times a panel to the first `columns` columns of the result.
template <int kRows, typename T>
void AddRegisterTile(const MatMulSizes& sizes, int64_t depth, int64_t columns, const T* lhs,
                     const T* panel, T* result) {
  constexpr int kColumns = kRegisterTileColumns<T>;
  T sums[kRows][kColumns] = {};
  for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) {
      const T factor = lhs[row * sizes.depth + k];
#pragma GCC unroll 8
      for (int j = 0; j < kColumns; ++j) sums[row][j] += Multiply(factor, panel[k * kColumns + j]);
    }
  }
  for (int row = 0; row < kRows; ++row) {
    for (int64_t j = 0; j < columns; ++j) result[row * sizes.columns + j] += sums[row][j];
  }
}

template <typename T>
void MultiplyMatrices(const MatMulSizes& sizes, const T* lhs, const T* rhs, T* result) {
  if (sizes.columns == 1) {
    for (int64_t row = 0; row < sizes.rows; ++row) {
      result[row] = Dot(lhs + row * sizes.depth, rhs, sizes.depth);
    }
    return;
  }
  constexpr int64_t kColumns = kRegisterTileColumns<T>;
  std::fill_n(result, sizes.rows * sizes.columns, T{});
  alignas(16) std::byte panel_bytes[kDepthBlock * kColumns * sizeof(T)];
  T* panel = As<T>(panel_bytes);
  for (int64_t k0 = 0; k0 < sizes.depth; k0 += kDepthBlock) {
    const int64_t depth = std::min(kDepthBlock, sizes.depth - k0);
    for (int64_t j0 = 0; j0 < sizes.columns; j0 += kColumns) {
      const int64_t columns = std::min(kColumns, sizes.columns - j0);
      for (int64_t k = 0; k < depth; ++k) {
        const T* from = rhs + (k0 + k) * sizes.columns + j0;
        for (int64_t j = 0; j < kColumns; ++j)
          panel[k * kColumns + j] = j < columns ? from[j] : T{};
      }
      for (int64_t row = 0; row < sizes.rows;) {
        const bool is_whole = row + kRegisterTileRows <= sizes.rows;
        (is_whole ? AddRegisterTile<kRegisterTileRows, T>
                  : AddRegisterTile<1, T>)(sizes, depth, columns, lhs + row * sizes.depth + k0,
                                           panel, result + row * sizes.columns + j0);
        row += is_whole ? kRegisterTileRows : 1;
      }
    }
  }
}

template <typename T>
void MultiplyBatch(const MatMulSizes& sizes, const std::byte* lhs, const std::byte* rhs,
                   std::byte* result) {
  for (int64_t b = 0; b < sizes.batch; ++b) {
    MultiplyMatrices(sizes, As<T>(lhs) + b * sizes.rows * sizes.depth,
                     As<T>(rhs) + b * sizes.depth * sizes.columns,
                     As<T>(result) + b * sizes.rows * sizes.columns);
  }
}

}  // namespace

void MatMul(ElementType type, MatMulSizes sizes, const std::byte* lhs, const std::byte* rhs,
            std::byte* result) {
  WithComputeType(type, [&]<typename T>(T) {
    if constexpr (std::same_as<T, Pred>) {
      TILERUN_UNREACHABLE("preds are multiplied as integers");
    } else if constexpr (Integer<T>) {
      MultiplyBatch<std::make_unsigned_t<T>>(sizes, lhs, rhs, result);  // Which wraps.
    } else {
      MultiplyBatch<T>(sizes, lhs, rhs, result);
    }
  });
}

}  // namespace tilerun::eval
