// The vector code for sums of products in which each lane works alone.
#pragma once

#include <cstdint>

namespace tilerun::library {

// Rows are computed this many at a time, or half as many.
inline constexpr int64_t kLanewiseRows = 6;

// No vector is wider than this: loads bound the speed, and narrow vectors fit more shapes.
inline constexpr int64_t kLanewiseVectorBytes = 32;

// For each row r and start s, the vector at out[out_rows[r] + starts[s]] becomes the sum over k of
// the vectors at lhs[lhs_rows[r] + lhs_depth[k] + starts[s]] and rhs[rhs_depth[k] + starts[s]]
// multiplied. Rows may repeat and vectors may overlap.
template <typename T>
struct LanewiseBlock {
  int64_t rows;  // A multiple of kLanewiseRows / 2.
  int64_t depth;
  int64_t start_count;
  const int64_t* starts;
  const T* lhs;
  const int64_t* lhs_rows;
  const int64_t* lhs_depth;
  const T* rhs;
  const int64_t* rhs_depth;
  bool broadcast_rhs;  // One element of rhs serves all lanes.
  T* out;
  const int64_t* out_rows;

  // A long sum takes several blocks, and rests here between them: a vector for each row and start.
  T* partial_sums;
  bool is_first;
  bool is_last;
};

template <typename T>
struct LanewiseCode {
  int64_t lanes;
  void (*multiply)(const LanewiseBlock<T>&);
};

template <typename T>
LanewiseCode<T> BestLanewiseCode();
template <>
LanewiseCode<float> BestLanewiseCode();
template <>
LanewiseCode<double> BestLanewiseCode();

}  // namespace tilerun::library
