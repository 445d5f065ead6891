#include "compiler/loops/index_maps.h"

#include <algorithm>

#include "compiler/ir/dims.h"
#include "compiler/ir/dot.h"

namespace tilerun::loops {

using ir::Attr;
using ir::Opcode;

Indices OperandIndices(const ir::Op& op, const Indices& at) {
  const Dims& dims = op.operand_shape(0).dims;
  Indices indices = at;
  switch (op.opcode) {
    case Opcode::kTranspose:
      return ir::Pick(at, ir::InversePermutation(op.Ints(Attr::kPermutation)));
    case Opcode::kBroadcastInDim:
      indices = ir::Pick(at, op.Ints(Attr::kBroadcastDimensions));
      for (size_t d = 0; d < dims.size(); ++d) {
        if (dims[d] == 1) indices[d] = {};
      }
      return indices;
    case Opcode::kSlice:
      for (size_t d = 0; d < dims.size(); ++d) {
        indices[d] = at[d] * op.Ints(Attr::kStrides)[d] + op.Ints(Attr::kStartIndices)[d];
      }
      return indices;
    case Opcode::kReverse:
      for (const int64_t d : op.Ints(Attr::kDimensions)) indices[d] = at[d] * -1 + (dims[d] - 1);
      return indices;
    default:
      TILERUN_UNREACHABLE("an op without an index map was fused");
  }
}

std::pair<Indices, Indices> DotOperandIndices(const ir::Op& op, const Indices& at,
                                              const Indices& summed) {
  size_t next_free = op.Ints(Attr::kLhsBatchingDimensions).size();
  const auto indices_of = [&](int operand) {
    const ir::DotSide side = ir::SideOf(op, operand);
    Indices indices(op.operand_shape(operand).rank());
    for (size_t i = 0; i < side.batching.size(); ++i) indices[side.batching[i]] = at[i];
    for (size_t i = 0; i < side.summed.size(); ++i) indices[side.summed[i]] = summed[i];
    for (const int64_t d : side.free) indices[d] = at[next_free++];
    return indices;
  };
  return {indices_of(0), indices_of(1)};
}

WindowMap WindowMap::OfGather(const ir::Op& op) {
  const Shape& operand = op.operand_shape(0);
  const Dims& batching = op.Ints(Attr::kOperandBatchingDims);
  return {.operand_dims = operand.dims,
          .window_sizes = op.Ints(Attr::kSliceSizes),
          .window_positions = op.Ints(Attr::kOffsetDims),
          .window_dimensions =
              ir::OtherDims(operand.rank(), ir::Join(op.Ints(Attr::kCollapsedSliceDims), batching)),
          .start_positions = ir::OtherDims(op.shape().rank(), op.Ints(Attr::kOffsetDims)),
          .started_dimensions = op.Ints(Attr::kStartIndexMap),
          .operand_batching = batching,
          .starts_batching = op.Ints(Attr::kStartIndicesBatchingDims),
          .index_vector_dim = op.Int(Attr::kIndexVectorDim),
          .starts_rank = op.operand_shape(1).rank()};
}

WindowMap WindowMap::OfScatter(const ir::Op& op) {
  const Shape& operand = op.operand_shape(0);
  const Shape& updates = op.operands.back()->shape;
  const Dims& batching = op.Ints(Attr::kInputBatchingDims);
  WindowMap map = {
      .operand_dims = operand.dims,
      .window_sizes = Dims(operand.rank(), 1),
      .window_positions = op.Ints(Attr::kUpdateWindowDims),
      .window_dimensions =
          ir::OtherDims(operand.rank(), ir::Join(op.Ints(Attr::kInsertedWindowDims), batching)),
      .start_positions = ir::OtherDims(updates.rank(), op.Ints(Attr::kUpdateWindowDims)),
      .started_dimensions = op.Ints(Attr::kScatterDimsToOperandDims),
      .operand_batching = batching,
      .starts_batching = op.Ints(Attr::kScatterIndicesBatchingDims),
      .index_vector_dim = op.Int(Attr::kIndexVectorDim),
      .starts_rank = op.operand_shape(op.results.size()).rank()};
  for (size_t i = 0; i < map.window_positions.size(); ++i) {
    map.window_sizes[map.window_dimensions[i]] = updates.dims[map.window_positions[i]];
  }
  return map;
}

Dims WindowMap::BatchingPositions() const {
  Dims positions;
  for (const int64_t d : starts_batching) {
    positions.push_back(start_positions[d < index_vector_dim ? d : d - 1]);
  }
  return positions;
}

Dims WindowMap::OuterPositions() const {
  Dims positions;
  for (size_t i = 0; i < window_positions.size(); ++i) {
    const auto is_inside = [&](int64_t started) { return started > window_dimensions[i]; };
    if (std::ranges::all_of(started_dimensions, is_inside))
      positions.push_back(window_positions[i]);
  }
  return positions;
}

Indices WindowMap::OperandIndices(
    const Indices& at, absl::FunctionRef<Index(const Indices&, int64_t)> read_start) const {
  Indices indices(operand_dims.size());
  for (size_t i = 0; i < window_positions.size(); ++i) {
    indices[window_dimensions[i]] = at[window_positions[i]];
  }
  const Dims batching_positions = BatchingPositions();
  for (size_t i = 0; i < operand_batching.size(); ++i) {
    indices[operand_batching[i]] = at[batching_positions[i]];
  }
  for (int64_t i = 0; i < std::ssize(started_dimensions); ++i) {
    Indices where = ir::Pick(at, start_positions);
    if (index_vector_dim < starts_rank) {
      where.insert(where.begin() + index_vector_dim, Index::Constant(i));
    }
    const int64_t d = started_dimensions[i];
    indices[d] += read_start(where, operand_dims[d] - window_sizes[d]);
  }
  return indices;
}

}  // namespace tilerun::loops
