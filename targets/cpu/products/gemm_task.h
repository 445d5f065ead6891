// One thread's share of a matrix product: packing, multiplying and finishing a block at a time.
#pragma once

#include <cstdint>
#include <optional>

#include "targets/cpu/products/block_reader.h"
#include "targets/cpu/products/contraction.h"
#include "targets/cpu/products/gemm_block.h"

namespace tilerun::library {

inline constexpr int64_t kMaxBlockDepth = 320;  // In words.

// With more, waiting for a block of rhs is a small part of the time that it is used for.
inline constexpr int64_t kMostRowsToFetchAhead = 512;

template <typename T>
struct GemmPlan {
  // This CPU must have the arithmetic.
  GemmPlan(const ContractionSpec& spec, Arithmetic arithmetic);

  bool stores_vectors() const { return RunLength(axes.columns, &Axis::out) >= code.lanes; }

  GemmCode<T> code;
  int group;
  ContractionAxes axes;  // Each group in the order in which it is walked.
  int64_t grain;
  Storage rhs_storage;
  bool flips_lhs;
  // For an operand that is not stored as words.
  std::optional<BlockReader> lhs_reader, rhs_reader;

  // If not 0, the rows of rhs are this far apart, and contiguous panels are read where they are.
  int64_t rhs_step = 0;
  bool packs_lhs = false;
  bool fetches_ahead = false;  // rhs is too large for the cache.
};

struct GemmShare {
  Range batch, rows, columns;
};

// `next` is what the thread is likely to do after this, or empty.
template <typename T>
void MultiplyShare(const GemmPlan<T>& plan, const GemmShare& share, const GemmShare& next,
                   Range depth, Source lhs, Source rhs, Destination out);

}  // namespace tilerun::library
