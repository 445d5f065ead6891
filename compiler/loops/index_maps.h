// Which elements of its operands an op reads for one element of its result.
#pragma once

#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/ir/ir.h"
#include "compiler/loops/index.h"

namespace tilerun::loops {

// For broadcast_in_dim, transpose, slice and reverse.
Indices OperandIndices(const ir::Op& op, const Indices& at);

// For dot_general, given an index for each contracting dimension.
std::pair<Indices, Indices> DotOperandIndices(const ir::Op& op, const Indices& at,
                                              const Indices& summed);

// What gather and scatter share: an array of windows, whose places in the operand come from an
// array of starts. A "position" is a dimension of the array of windows.
struct WindowMap {
  static WindowMap OfGather(const ir::Op& op);
  static WindowMap OfScatter(const ir::Op& op);

  // The positions that pick one of the operand's batches.
  Dims BatchingPositions() const;
  // Those of the windows that pick a part of the operand in which all the starts move, as the first
  // does in x[:, rows]. A scatter takes one such part after another.
  Dims OuterPositions() const;

  // `read_start` returns the element of the starts at some indices, held within [0, limit].
  Indices OperandIndices(const Indices& at,
                         absl::FunctionRef<Index(const Indices&, int64_t limit)> read_start) const;

  Dims operand_dims;
  Dims window_sizes;        // For each dimension of the operand.
  Dims window_positions;    // These run within a window,
  Dims window_dimensions;   // along these dimensions of the operand.
  Dims start_positions;     // These pick a window.
  Dims started_dimensions;  // Of the operand: one for each element of a start.
  Dims operand_batching;
  Dims starts_batching;
  int64_t index_vector_dim = 0;
  int64_t starts_rank = 0;
};

}  // namespace tilerun::loops
