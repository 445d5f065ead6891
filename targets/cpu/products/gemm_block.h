// The vector code of a matrix product, for one block that fits the second-level cache.
#pragma once

#include <cstdint>

namespace tilerun::library {

// A register tile has this many rows, and the columns of one panel.
inline constexpr int64_t kRegisterTileRows = 6;

// The rows of lhs that are packed at a time: whole register tiles and whole cache lines.
inline constexpr int64_t kPackedRows = 48;

// Element (i, j) of a matrix lies at data[rows[i] + columns[j]], so any layout is a matrix.
template <typename T>
struct OffsetMatrix {
  T* data;
  const int64_t* rows;
  const int64_t* columns;
};

// The tables for `rows` repeat their last offset up to a whole register tile, and those for
// `columns` up to a whole panel.
template <typename T>
struct GemmBlock {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  OffsetMatrix<const T> lhs;
  OffsetMatrix<const T> rhs;
  OffsetMatrix<T> out;
  bool accumulate;  // Adds to `out`.

  // If not 0, the rows of rhs are this far apart, and contiguous panels are read where they are.
  int64_t rhs_step;
  T* packed_rhs;  // Room for depth * columns, with columns rounded up to whole panels.

  // Null to read lhs where it is. Else room for depth * kPackedRows, and the multiples of
  // kRegisterTileRows.
  T* packed_lhs;
  const int64_t* packed_lhs_columns;
};

template <typename T>
struct GemmCode {
  int64_t lanes;
  int64_t panel_columns;
  void (*multiply)(const GemmBlock<T>&);
};

// For the widest vectors that this CPU has.
template <typename T>
GemmCode<T> BestGemmCode();
template <>
GemmCode<float> BestGemmCode();
template <>
GemmCode<double> BestGemmCode();

}  // namespace tilerun::library
