// The vector code of a matrix product, for one block that fits the second-level cache.
//
// It works on words: a float, a double, or four bytes that hold neighbours along the depth. T is
// double for the second and float for all others, whose sums may be the bits of an s32.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace tilerun::library {

// A register tile has this many rows, and the columns of one panel.
inline constexpr int64_t kRegisterTileRows = 6;

// How two words are multiplied.
enum class Arithmetic : uint8_t { kFloats, kBf16Pairs, kIntegers, kS16Pairs, kByteQuads };

// Whether kByteQuads takes the bytes of lhs as signed. Those of rhs always are.
#if defined(__x86_64__)
inline constexpr bool kQuadsOfLhsAreSigned = false;
#else
inline constexpr bool kQuadsOfLhsAreSigned = true;
#endif

// Element (i, j) of a matrix lies at data[rows[i] + columns[j]], so any layout is a matrix.
template <typename T>
struct OffsetMatrix {
  T* data;
  const int64_t* rows;
  const int64_t* columns;
};

// A few vectors' worth of the columns of rhs.
template <typename T>
struct Panel {
  int64_t first_column;
  int64_t columns;
  const T* rhs;
  int64_t rhs_step;        // From one row to the next.
  bool out_is_contiguous;  // Its columns are neighbours in the result.
};

// The tables for `rows` repeat their last offset up to a whole register tile.
template <typename T>
struct GemmBlock {
  int64_t rows;
  int64_t depth;
  OffsetMatrix<const T> lhs;
  std::span<const Panel<T>> panels;
  OffsetMatrix<T> out;
  bool accumulate;                   // Adds to `out`.
  const T* initial_sums;             // By column, up to a whole panel. Null for zeros.
  std::span<const uintptr_t> ahead;  // Cache lines to fetch meanwhile.
};

template <typename T>
struct GemmCode {
  int64_t lanes;
  int64_t panel_columns;
  // Writes each panel's rows one after another, as whole vectors, at to + first_column * depth. The
  // table of columns repeats its last offset up to a whole vector.
  void (*pack_rhs)(OffsetMatrix<const T> rhs, int64_t depth, int64_t columns, T* to);
  // Writes each register tile's rows together, one column after another.
  void (*pack_lhs)(OffsetMatrix<const T> lhs, int64_t rows, int64_t depth, T* to);
  void (*multiply)(const GemmBlock<T>&);
};

// For the widest vectors that this CPU has. Nothing if it lacks the instruction for kBf16Pairs or
// kByteQuads. Doubles have only kFloats.
template <typename T>
std::optional<GemmCode<T>> BestGemmCode(Arithmetic arithmetic);
template <>
std::optional<GemmCode<float>> BestGemmCode(Arithmetic arithmetic);
template <>
std::optional<GemmCode<double>> BestGemmCode(Arithmetic arithmetic);

}  // namespace tilerun::library
