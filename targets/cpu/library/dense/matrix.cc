#include "targets/cpu/library/dense/matrix.h"

#include <algorithm>

#include "targets/cpu/library/dense/lines.h"
#include "targets/cpu/machine.h"
#include "targets/cpu/products/gemm_block.h"

namespace tilerun::library {
namespace {

constexpr int64_t kMostBlockDepth = 256;  // In real numbers.
constexpr int64_t kRowsAtOnce = 32 * kRegisterTileRows;
constexpr int64_t kLeastTaskRows = 16 * kRegisterTileRows;  // To pay for packing b.

// c -= a b for a single column.
template <typename T>
void SubtractFromColumn(const Matrix<T>& c, const Matrix<T>& a, const Matrix<T>& b) {
  if (b.row_step != 1 || (kIsComplex<T> && b.is_conjugated)) {
    const ColumnMajor<T> plain(b.rows, 1);
    for (int64_t k = 0; k < b.rows; ++k) plain(k, 0) = b.ValueAt(k, 0);
    return SubtractFromColumn(c, a, plain);
  }
  const bool by_rows = a.column_step == 1 && (a.row_step != 1 || a.rows == 1);
  if (!by_rows && c.row_step != 1) {
    const ColumnMajor<T> plain(c.rows, 1);
    Copy(c, plain);
    SubtractFromColumn(plain, a, b);
    return Copy(plain, c);
  }
  const LineCode<T>& code = BestLineCode<T>();
  const int64_t unit = by_rows ? 4 : 1024 / sizeof(T);
  const int64_t units = std::max<int64_t>(c.rows / unit, 1);
  ShareRange(units, 4 * ProductCycles<T>(unit, a.columns, 1), [&](Range some) {
    const int64_t first = some.begin * unit;
    const int64_t count = (some.end == units ? c.rows : some.end * unit) - first;
    if (by_rows) {
      code.subtract_dots(&c(first, 0), c.row_step,
                         {&a(first, 0), a.row_step, count, a.is_conjugated}, b.data, a.columns);
    } else {
      code.subtract(&c(first, 0), count, {&a(first, 0), a.column_step, a.columns, a.is_conjugated},
                    b.data);
    }
  });
}

// One thread's share of a product, in register tiles. The rows of c are contiguous. A complex
// product is a real one of twice the depth and columns, in which each row of b is followed by i
// times that row.
template <typename T>
class TiledProduct {
 public:
  using Real = RealOf<T>;
  static constexpr int64_t kParts = kIsComplex<T> ? 2 : 1;

  TiledProduct(const GemmCode<Real>& code, int64_t columns, int64_t most_depth)
      : code_(code),
        columns_(kParts * columns),
        padded_columns_(RoundUp(columns_, code_.panel_columns)),
        most_depth_(kParts * most_depth),
        offsets_(2 * (padded_columns_ + most_depth_ + kRowsAtOnce)),
        packed_(most_depth_ * (kParts * padded_columns_ + kRowsAtOnce)),
        panels_(padded_columns_ / code_.panel_columns) {}

  void Subtract(const Matrix<T>& c, const Matrix<T>& a, const Matrix<T>& b) const {
    const int64_t depth = kParts * a.columns;
    int64_t* const out_columns = Table(offsets_.data(), columns_, padded_columns_, 1);
    int64_t* const rest = out_columns + padded_columns_;
    PackNegated(b, a.is_conjugated, rest);
    const int64_t width = code_.panel_columns;
    const int64_t panel_count = padded_columns_ / width;
    for (int64_t p = 0; p < panel_count; ++p) {
      const int64_t columns = std::min(width, columns_ - p * width);
      panels_[p] = {p * width, columns, &packed_[p * width * depth], RoundUp(columns, code_.lanes),
                    /*out_is_contiguous=*/true};
    }

    const bool packs_lhs = a.column_step * sizeof(T) > 256 && panel_count > 2;
    Real* const packed_lhs = &packed_[most_depth_ * kParts * padded_columns_];
    int64_t* const along = rest;
    int64_t* const along_packed = Table(along + depth, depth, depth, kRegisterTileRows);
    for (int64_t k = 0; k < depth; ++k) along[k] = k / kParts * kParts * a.column_step + k % kParts;
    for (int64_t i = 0; i < c.rows; i += kRowsAtOnce) {
      const int64_t rows = std::min(kRowsAtOnce, c.rows - i);
      const int64_t padded = RoundUp(rows, kRegisterTileRows);
      int64_t* const out_rows = Table(along_packed + depth, rows, padded, kParts * c.row_step);
      int64_t* const lhs_rows = Table(out_rows + padded, rows, padded, kParts * a.row_step);
      OffsetMatrix<const Real> lhs = {PartsOf(&a(i, 0)), lhs_rows, along};
      if (packs_lhs) {
        code_.pack_lhs(lhs, rows, depth, packed_lhs);
        for (int64_t r = 0; r < padded; ++r)
          lhs_rows[r] = (r - r % kRegisterTileRows) * depth + r % kRegisterTileRows;
        lhs = {packed_lhs, lhs_rows, along_packed};
      }
      code_.multiply({.rows = rows,
                      .depth = depth,
                      .lhs = lhs,
                      .panels = {panels_.data(), static_cast<size_t>(panel_count)},
                      .out = {PartsOf(&c(i, 0)), out_rows, out_columns},
                      .accumulate = true});
    }
  }

 private:
  static Real* PartsOf(T* elements) { return reinterpret_cast<Real*>(elements); }

  // Multiples of `step`, of which the last is repeated.
  static int64_t* Table(int64_t* table, int64_t count, int64_t padded, int64_t step) {
    for (int64_t i = 0; i < count; ++i) table[i] = i * step;
    std::fill(table + count, table + padded, (count - 1) * step);
    return table;
  }

  void PackNegated(const Matrix<T>& b, bool lhs_is_conjugated, int64_t* tables) const {
    const int64_t depth = kParts * b.rows;
    Matrix<Real> real = {PartsOf(b.data), depth, columns_, b.row_step, b.column_step};
    if constexpr (kIsComplex<T>) {
      real = Matrix<Real>::Of(&packed_[most_depth_ * padded_columns_], depth, columns_);
      const Real sign = lhs_is_conjugated ? -1 : 1;
      for (int64_t k = 0; k < b.rows; ++k) {
        T* const rows = reinterpret_cast<T*>(&real(2 * k, 0));
        for (int64_t j = 0; j < b.columns; ++j) {
          const T z = b.ValueAt(k, j);
          rows[j] = z;
          rows[b.columns + j] = {-sign * z.imag(), sign * z.real()};
        }
      }
    }
    code_.pack_rhs({real.data, Table(tables, depth, depth, real.row_step),
                    Table(tables + depth, columns_, padded_columns_, real.column_step)},
                   depth, columns_, packed_.data());
    BestLineCode<Real>().scale(packed_.data(), depth * RoundUp(columns_, code_.lanes), -1);
  }

  const GemmCode<Real>& code_;
  const int64_t columns_, padded_columns_, most_depth_;  // In real numbers.
  const Scratch<int64_t> offsets_;
  const Scratch<Real> packed_;  // b, then a complex b as real numbers, then some rows of a.
  const Scratch<Panel<Real>> panels_;
};

template <typename T>
void SubtractInTiles(const Matrix<T>& c, const Matrix<T>& a, const Matrix<T>& b) {
  using Tiles = TiledProduct<T>;
  const GemmCode<RealOf<T>> code = BestGemmCode<RealOf<T>>(Arithmetic::kFloats).value();
  const int64_t depth_blocks = CeilDiv(Tiles::kParts * a.columns, kMostBlockDepth);
  const int64_t depth = CeilDiv(a.columns, depth_blocks);
  const int64_t unit = std::max<int64_t>(code.panel_columns / Tiles::kParts, 1);
  const int64_t cached_columns =
      HostMachine().l2_bytes / 2 / (Tiles::kParts * depth * int64_t{sizeof(T)});
  const int64_t threads = UsefulThreads(ProductCycles<T>(c.rows, a.columns, c.columns));
  const int64_t row_parts = std::clamp<int64_t>(c.rows / kLeastTaskRows, 1, threads);
  const int64_t column_parts =
      std::min(std::max(CeilDiv(c.columns, std::clamp<int64_t>(cached_columns, unit, 1024)),
                        threads / row_parts),
               CeilDiv(c.columns, unit));
  const auto run = [&](int64_t task) {
    const Range rows = PartOf(c.rows, row_parts, task / column_parts, kRegisterTileRows);
    const Range columns = PartOf(c.columns, column_parts, task % column_parts, unit);
    const Tiles tiles(code, columns.size(), depth);
    for (int64_t block = 0; block < depth_blocks; ++block) {
      const Range terms = PartOf(a.columns, depth_blocks, block);
      tiles.Subtract(c.Part(rows, columns), a.Part(rows, terms), b.Part(terms, columns));
    }
  };
  ForEachTask(row_parts * column_parts, threads > 1, run);
}

template <typename T>
void SubtractWholeSums(const Matrix<T>& c, const Matrix<T>& a, const Matrix<T>& b) {
  if (c.columns == 1) return SubtractFromColumn(c, a, b);
  if (c.rows == 1) return SubtractFromColumn(c.Transposed(), b.Transposed(), a.Transposed());
  if (c.column_step == 1) return SubtractInTiles(c, a, b);
  SubtractInTiles(c.Transposed(), b.Transposed(), a.Transposed());
}

}  // namespace

template <typename T>
void Copy(const Matrix<T>& from, const Matrix<T>& to) {
  if (to.rows == 0 || to.columns == 0) return;
  if (to.column_step != 1 || (to.row_step == 1 && to.columns < to.rows))
    return Copy(from.Transposed(), to.Transposed());
  constexpr int64_t kSide = 32;
  const auto copy_rows = [&](Range rows) {
    for (int64_t i = rows.begin; i < rows.end && from.column_step == 1; ++i)
      std::copy_n(&from(i, 0), to.columns, &to(i, 0));
    for (int64_t j = 0; j < to.columns && from.column_step != 1; j += kSide) {
      BestLineCode<T>().transpose(
          {&from(rows.begin, j), from.column_step, std::min(kSide, to.columns - j)}, rows.size(),
          &to(rows.begin, j), to.row_step);
    }
    for (int64_t i = rows.begin; i < rows.end && kIsComplex<T> && from.is_conjugated; ++i)
      std::transform(&to(i, 0), &to(i, 0) + to.columns, &to(i, 0), Conjugate<T>);
  };
  ShareRange(CeilDiv(to.rows, kSide), ProductCycles<T>(kSide, 4, to.columns), [&](Range strips) {
    for (int64_t strip = strips.begin; strip < strips.end; ++strip)
      copy_rows({strip * kSide, std::min((strip + 1) * kSide, to.rows)});
  });
}

template <typename T>
void Fill(const Matrix<T>& matrix, std::type_identity_t<T> diagonal) {
  if (matrix.column_step != 1 || (matrix.row_step == 1 && matrix.columns < matrix.rows))
    return Fill(matrix.Transposed(), diagonal);
  ShareRange(matrix.rows, ProductCycles<T>(1, 2, matrix.columns), [&](Range rows) {
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      std::fill_n(matrix.data + i * matrix.row_step, matrix.columns, T{0});
      if (i < matrix.columns) matrix(i, i) = diagonal;
    }
  });
}

// A small result of long sums gives threads too little to share unless the sums are cut too. That
// changes their rounding, so only the shapes decide it.
template <typename T>
void SubtractProduct(const Matrix<T>& c, const Matrix<T>& a, const Matrix<T>& b) {
  if (c.rows == 0 || c.columns == 0 || a.columns == 0) return;
  constexpr int64_t kLeastPartDepth = 2048;
  constexpr int64_t kMostSmallSide = 128;
  const int64_t parts = std::min<int64_t>(a.columns / kLeastPartDepth, 64);
  if (parts < 2 || std::max(c.rows, c.columns) > kMostSmallSide) return SubtractWholeSums(c, a, b);

  const Scratch<T> memory(parts * c.rows * c.columns);
  const auto sums = [&](int64_t part) {
    return Matrix<T>::Of(&memory[part * c.rows * c.columns], c.rows, c.columns);
  };
  ShareRange(parts, ProductCycles<T>(c.rows, a.columns / parts, c.columns + 4), [&](Range some) {
    for (int64_t part = some.begin; part < some.end; ++part) {
      const Range terms = PartOf(a.columns, parts, part, /*unit=*/16);
      Fill(sums(part));
      SubtractWholeSums(sums(part), a.Columns(terms), b.Rows(terms));
    }
  });
  for (int64_t part = 0; part < parts; ++part) {
    for (int64_t i = 0; i < c.rows; ++i) {
      for (int64_t j = 0; j < c.columns; ++j) c(i, j) += sums(part)(i, j);
    }
  }
}

#define TILERUN_INSTANTIATE(T)                            \
  template void Copy(const Matrix<T>&, const Matrix<T>&); \
  template void Fill(const Matrix<T>&, T);                \
  template void SubtractProduct(const Matrix<T>&, const Matrix<T>&, const Matrix<T>&);
TILERUN_FOR_EACH_DENSE_TYPE(TILERUN_INSTANTIATE)

}  // namespace tilerun::library
