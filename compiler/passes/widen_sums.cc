#include "compiler/passes/widen_sums.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "compiler/eval/convert.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/threshold.h"
#include "compiler/ir/wide_combiner.h"
#include "compiler/loops/index_maps.h"
#include "compiler/loops/scalar_op.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/windows.h"

namespace tilerun::passes {
namespace {

using ir::Attr;
using ir::Builder;
using ir::Op;
using ir::Opcode;
using ir::Value;
using loops::WindowMap;
using enum ElementType;

// An array that is this many times larger than its updates costs more to widen than they do.
constexpr int64_t kSparseRatio = 4;
// With this many updates for each element, as in a histogram, a scatter makes long sums.
constexpr ir::Threshold<int64_t> kCrowdedRatio(4096, /*least=*/2);
// Of this many windows, most may go to one place. Widening is cheap if they also outweigh the
// array.
constexpr int64_t kManyWindows = int64_t{1} << 20;
constexpr int64_t kOutweighingRatio = 16;

ir::Values WidenWhole(const Op& op, ir::Block combiner, Builder& b) {
  ir::Values operands;
  for (Value* operand : op.operands) operands.push_back(WidenForSum(b, operand));
  Op* wide = b.Create(op.opcode, std::move(operands), {}, op.attributes);
  wide->regions.push_back(std::move(combiner));
  ir::Values results;
  for (const auto& result : op.results) {
    const Shape& shape = result->shape;
    results.push_back(
        b.Convert(wide->AddResult(shape.WithType(ir::SummingType(shape.type))), shape.type));
  }
  return results;
}

// Widens only the part of a scatter's operand that is updated, so that the scatter still works in
// place, and takes the time of its updates.
//
// A row is the part of a window that no start moves, so two rows either coincide or are apart. Of
// those that coincide one is the leader, which collects the updates of them all.
class SparseScatter {
 public:
  SparseScatter(const Op& op, Builder& b)
      : op_(op), b_(b), map_(WindowMap::OfScatter(op)), updates_(op.operands[2]) {
    for (size_t i = 0; i < map_.window_positions.size(); ++i) {
      if (!ir::Contains(map_.started_dimensions, map_.window_dimensions[i]))
        row_positions_.push_back(map_.window_positions[i]);
    }
  }

  Value* Build(ir::Block combiner) {
    const Dims& dims = updates_->shape.dims;
    const Dims order = ir::Join(ir::OtherDims(std::ssize(dims), row_positions_), row_positions_);
    const int64_t length = Product(ir::Pick(dims, row_positions_));
    const Dims matrix = {Product(dims) / length, length};
    const auto as_rows = [&](Value* windows) {
      return b_.Reshape(b_.Transpose(WidenForSum(b_, windows), order), matrix);
    };
    Value* leaders = Leaders();
    Value* before = as_rows(GatherWindows(op_.operands[0], dims, map_.window_sizes));
    Value* sums =
        b_.CreateOne(Opcode::kScatter, {before, leaders, as_rows(updates_)}, before->shape,
                     {{Attr::kUpdateWindowDims, Dims{1}},
                      {Attr::kInsertedWindowDims, Dims{0}},
                      {Attr::kInputBatchingDims, Dims{}},
                      {Attr::kScatterIndicesBatchingDims, Dims{}},
                      {Attr::kScatterDimsToOperandDims, Dims{0}},
                      {Attr::kIndexVectorDim, int64_t{1}}});
    sums->producer->regions.push_back(std::move(combiner));
    Value* after = b_.CreateOne(Opcode::kGather, {b_.Convert(sums, op_.shape().type), leaders},
                                op_.shape().WithDims(matrix),
                                {{Attr::kOffsetDims, Dims{1}},
                                 {Attr::kCollapsedSliceDims, Dims{0}},
                                 {Attr::kOperandBatchingDims, Dims{}},
                                 {Attr::kStartIndicesBatchingDims, Dims{}},
                                 {Attr::kStartIndexMap, Dims{0}},
                                 {Attr::kIndexVectorDim, int64_t{1}},
                                 {Attr::kSliceSizes, Dims{1, length}}});
    return WriteWindows(
        b_, op_, op_.operands[0],
        b_.Transpose(b_.Reshape(after, ir::Pick(dims, order)), ir::InversePermutation(order)));
  }

 private:
  // The number of each row's leader, or -1 if the row is dropped. Each row writes its own number
  // where it lies, and reads back the one that stayed.
  Value* Leaders() {
    Dims places = map_.operand_dims;
    Dims window = map_.window_sizes;
    for (const int64_t d : ir::OtherDims(
             std::ssize(places), ir::Join(map_.started_dimensions, map_.operand_batching))) {
      places[d] = window[d] = 1;
    }
    Dims rows = updates_->shape.dims;
    for (const int64_t position : row_positions_) rows[position] = 1;
    Value* numbers = b_.Reshape(b_.Iota({kS32, {Product(rows)}}, 0), rows);
    Value* board =
        WriteWindows(b_, op_, b_.CreateOne(Opcode::kUndefined, {}, {kS32, places}), numbers);
    Value* leaders = b_.Select(b_.Broadcast(Fits(), rows, map_.start_positions),
                               GatherWindows(board, rows, window), b_.Splat(numbers->shape, -1));
    return b_.Reshape(leaders, {Product(rows)});
  }

  // Whether each window lies within the operand. A scatter drops the others; a gather moves them.
  Value* Fits() {
    const Dims windows = ir::Pick(updates_->shape.dims, map_.start_positions);
    Value* starts = b_.Convert(op_.operands[1], kU64);
    Value* fits = b_.Splat({kPred, windows}, 1);
    for (int64_t i = 0; i < std::ssize(map_.started_dimensions); ++i) {
      const int64_t d = map_.started_dimensions[i];
      Value* start =
          map_.index_vector_dim == map_.starts_rank
              ? starts
              : b_.Reshape(b_.SliceInDim(starts, map_.index_vector_dim, i, i + 1), windows);
      Value* last = b_.IntegerSplat(start->shape, map_.operand_dims[d] - map_.window_sizes[d]);
      fits = b_.Binary(Opcode::kAnd, fits, b_.Compare(ir::Direction::kLe, start, last));
    }
    return fits;
  }

  Value* GatherWindows(Value* array, const Dims& result, const Dims& window) {
    return b_.CreateOne(Opcode::kGather, {array, op_.operands[1]}, array->shape.WithDims(result),
                        {{Attr::kOffsetDims, map_.window_positions},
                         {Attr::kCollapsedSliceDims, op_.Ints(Attr::kInsertedWindowDims)},
                         {Attr::kOperandBatchingDims, map_.operand_batching},
                         {Attr::kStartIndicesBatchingDims, map_.starts_batching},
                         {Attr::kStartIndexMap, map_.started_dimensions},
                         {Attr::kIndexVectorDim, map_.index_vector_dim},
                         {Attr::kSliceSizes, window}});
  }

  const Op& op_;
  Builder& b_;
  const WindowMap map_;
  Value* updates_;
  Dims row_positions_;  // The dimensions of the updates that run within a row.
};

bool IsSparseScatter(const Op& op) {
  if (op.opcode != Opcode::kScatter || op.results.size() != 1) return false;
  const int64_t updates = op.operand_shape(2).element_count();
  return updates > 0 && updates <= std::numeric_limits<int32_t>::max() &&
         updates * kSparseRatio < op.shape().element_count();
}

int64_t WindowsPerBatch(const Op& scatter) {
  const WindowMap map = WindowMap::OfScatter(scatter);
  return Product(ir::Pick(scatter.operands.back()->shape.dims, map.start_positions)) /
         std::max<int64_t>(Product(ir::Pick(map.operand_dims, map.operand_batching)), 1);
}

bool IsCrowded(const Op& scatter) {
  const int64_t ratio =
      WindowsPerBatch(scatter) >= kManyWindows ? kOutweighingRatio : int64_t{kCrowdedRatio};
  return scatter.operand_shape(2).element_count() / ratio >= scatter.shape().element_count();
}

// A scatter's sums cannot go in blocks, since only the run knows which updates meet.
ir::Replacement SumCrowdedScatterInF64(const Op& op, Builder& b) {
  if (op.shape().type != kF32 || ir::SoleBinaryOp(op.regions[0]) != Opcode::kAdd ||
      !IsCrowded(op)) {
    return {};
  }
  Value* before = b.Convert(op.operands[0], kF64);
  Value* sums =
      b.CreateOne(Opcode::kScatter, {before, op.operands[1], b.Convert(op.operands[2], kF64)},
                  before->shape, op.attributes);
  sums->producer->regions.push_back(ir::BinaryRegion(Opcode::kAdd, kF64));
  return ir::ReplaceWith(b.Convert(sums, kF32));
}

}  // namespace

Value* WidenForSum(Builder& b, Value* x) {
  const ElementType type = ir::SummingType(x->shape.type);
  const Literal* splat = ir::SplatOf(x);
  if (splat == nullptr || type == x->shape.type) return b.Convert(x, type);
  Literal wide({type, {}});
  eval::Convert(x->shape.type, splat->data(), type, wide.mutable_data(), 1);
  return b.Broadcast(b.Constant(std::move(wide)), x->shape.dims);
}

ir::Replacement WidenSum(const Op& op, Builder& b) {
  if (ir::FactsOf(op.opcode).yield != ir::Yield::kCombined || ir::IsCollective(op.opcode) ||
      op.regions.size() != 1) {
    return {};
  }
  std::optional<ir::Block> combiner = ir::Widened(op.regions[0]);
  if (!combiner) return {};
  if (IsSparseScatter(op)) return ir::ReplaceWith(SparseScatter(op, b).Build(*std::move(combiner)));
  return WidenWhole(op, *std::move(combiner), b);
}

void WidenSums(ir::Block& main) {
  ir::RewriteArrayOps(main, [](Op& op, Builder& b) -> ir::Replacement {
    if (op.opcode == Opcode::kScatter && WindowsPerBatch(op) <= 1) return {};
    return WidenSum(op, b);
  });
  ir::RewriteArrayOps(main, [](Op& op, Builder& b) {
    return op.opcode == Opcode::kScatter ? SumCrowdedScatterInF64(op, b) : ir::Replacement();
  });
}

}  // namespace tilerun::passes
