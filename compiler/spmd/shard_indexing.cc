// Ops that take their indices from other arrays. Where the indexed dimension is split, each device
// writes only what falls in its shard, and reads zeros for the rest, which a sum then drops.

#include <algorithm>

#include "compiler/ir/combiners.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/dims.h"
#include "compiler/spmd/halo.h"
#include "compiler/spmd/indexing.h"
#include "compiler/spmd/sharded_op.h"

namespace tilerun::spmd {
namespace {

using ir::Attr;
using ir::Opcode;
using ir::Value;
using ir::Values;

// In a signed type that holds both its values and any position.
Value* Widened(ShardBuilder& builder, Value* indices) {
  const ElementType type = indices->shape.type;
  if (type == ElementType::kU64) {
    indices = builder.Binary(Opcode::kMinimum, indices,
                             builder.IntegerSplat(indices->shape, kMaxArrayBytes));
  }
  const bool is_wide = BitWidth(type) > 32 || type == ElementType::kU32;
  return builder.Convert(indices, is_wide ? ElementType::kS64 : builder.scope().index_type);
}

// The starts of a dynamic slice or update of `sizes`, clamped as the op would.
Values ClampedStarts(ShardedOp& op, size_t first, const Dims& sizes) {
  ShardBuilder& builder = op.builder;
  Values starts;
  for (size_t d = 0; d < sizes.size(); ++d) {
    const int64_t last = op.op.operand_shape(0).dims[d] - sizes[d];
    const std::optional<int64_t> known =
        last == 0 ? 0 : ir::SplatInteger(op.op.operands[first + d]);
    starts.push_back(
        known ? builder.Index(std::clamp<int64_t>(*known, 0, last))
              : builder.Convert(builder.Clamp(Widened(builder, op.local(first + d)), 0, last),
                                builder.scope().index_type));
  }
  return starts;
}

// `length` elements from `start` on. Those outside `x` hold anything.
Value* SliceAnywhere(ShardBuilder& builder, Value* x, int64_t dim, Value* start, int64_t length) {
  Value* padded = builder.PadInDim(x, dim, length - 1, length - 1);
  return builder.DynamicSliceInDim(
      padded, dim, builder.Binary(Opcode::kAdd, start, builder.Index(length - 1)), length);
}

// Makes the indices count from the start of this device's shard. For a gather it clamps them first,
// and returns whether each is in the shard, or null if all are.
Value* LocalizeIndices(ShardedOp& op, const Indexing& indexing, const Dims& split_dims) {
  ShardBuilder& builder = op.builder;
  if (split_dims.empty()) return nullptr;
  Value*& indices = op.operands[op.op.results.size()].local;
  const int64_t along = indexing.index_vector_dim;
  if (along == indices->shape.rank())
    indices = builder.Reshape(indices, ir::Join(indices->shape.dims, {1}));
  indices = Widened(builder, indices);
  Values components;
  for (int64_t i = 0; i < indices->shape.dims[along]; ++i) {
    components.push_back(builder.SliceInDim(indices, along, i, i + 1));
  }
  const Sharded& array = op.operands[0];
  Value* is_here = nullptr;
  for (const Indexing::SliceDim& dim : indexing.slice_dims) {
    if (!ir::Contains(split_dims, dim.of_array)) continue;
    Value*& index = components[dim.component];
    const int64_t shard_size = array.local->shape.dims[dim.of_array];
    const bool is_gather = op.op.opcode == Opcode::kGather;
    if (is_gather) index = builder.Clamp(index, 0, array.shape.dims[dim.of_array] - 1);
    Value* offset = builder.Convert(builder.Offset(array.placement.dims[dim.of_array], shard_size),
                                    index->shape.type);
    index = builder.Binary(Opcode::kSubtract, index, builder.Broadcast(offset, index->shape.dims));
    if (is_gather) is_here = builder.Both(is_here, builder.IsWithin(index, 0, shard_size));
  }
  indices = builder.Concatenate(components, along);
  return is_here;
}

Value* KeepForSum(ShardBuilder& builder, Value* condition, Value* x) {
  return builder.KeepWhere(condition, x, ir::IdentityOf(Opcode::kAdd, x->shape.type, builder));
}

}  // namespace

Values ShardDynamicSlice(ShardedOp& op) {
  ShardBuilder& builder = op.builder;
  const Dims sizes = op.ShardShape().dims;
  Values starts = ClampedStarts(op, 1, op.op.shape().dims);
  const Sharded& x = op.operands[0];
  Value* slice = x.local;
  Value* is_here = nullptr;
  for (const int64_t d : op.SplitDims(0, Role::kReduced)) {
    const int64_t shard_size = x.local->shape.dims[d];
    Value* start = builder.Binary(Opcode::kSubtract, starts[d],
                                  builder.Offset(x.placement.dims[d], shard_size));
    slice = SliceAnywhere(builder, slice, d, start, sizes[d]);
    is_here =
        builder.Both(is_here, builder.IsWithin(builder.Positions(sizes, d, start), 0, shard_size));
    starts[d] = builder.Index(0);
  }
  slice = builder.DynamicSlice(slice, starts, sizes);
  return {is_here == nullptr ? slice : KeepForSum(builder, is_here, slice)};
}

// Each device rewrites the stretch of its shard that is nearest to the update, in place.
Values ShardDynamicUpdateSlice(ShardedOp& op) {
  ShardBuilder& builder = op.builder;
  Sharded& update = op.operands[1];
  Values starts = ClampedStarts(op, 2, update.shape.dims);
  std::vector<std::pair<int64_t, Value*>> firsts;  // Where each stretch starts in the update.
  for (const int64_t d : op.SplitDims(0, Role::kShifted)) {
    const Split& split = op.split(d);
    const int64_t shard_size = op.local(0)->shape.dims[d];
    const int64_t length = std::min(shard_size, update.shape.dims[d]);
    if (const std::optional<int64_t> start = ir::SplatInteger(starts[d])) {
      Dims in_shard = EvenlySpaced(split, *start, -shard_size);
      Dims in_update;
      for (int64_t& first : in_shard) {
        in_update.push_back(std::clamp<int64_t>(first, 0, shard_size - length) - first);
        first += in_update.back();
      }
      FetchRuns(builder, {d, split, in_update, length}, update);
      starts[d] = builder.ByPart(split, in_shard);
      firsts.emplace_back(d, builder.ByPart(split, in_update));
    } else {
      Value* in_shard =
          builder.Binary(Opcode::kSubtract, starts[d], builder.Offset(split, shard_size));
      starts[d] = builder.Clamp(in_shard, 0, shard_size - length);
      firsts.emplace_back(d, builder.Binary(Opcode::kSubtract, starts[d], in_shard));
      update.local = SliceAnywhere(builder, update.local, d, firsts.back().second, length);
    }
  }
  Value* written = update.local;
  const Dims& sizes = written->shape.dims;
  Value* is_new = nullptr;
  for (const auto& [d, first] : firsts) {
    is_new = builder.Both(
        is_new, builder.IsWithin(builder.Positions(sizes, d, first), 0, update.shape.dims[d]));
  }
  if (is_new != nullptr) {
    written = builder.Select(is_new, written, builder.DynamicSlice(op.local(0), starts, sizes));
  }
  if (written->shape == op.local(0)->shape) return {written};
  return {builder.DynamicUpdateSlice(op.local(0), written, starts)};
}

Values ShardGather(ShardedOp& op) {
  ShardBuilder& builder = op.builder;
  const Indexing indexing(op.op);
  const Dims shard = op.ShardShape().dims;
  Dims sizes = op.op.Ints(Attr::kSliceSizes);
  for (const Indexing::SliceDim& dim : indexing.slice_dims) {
    if (dim.of_windows >= 0) sizes[dim.of_array] = shard[dim.of_windows];
  }
  op.attributes.Set(Attr::kSliceSizes, std::move(sizes));
  Value* is_here = LocalizeIndices(op, indexing, op.SplitDims(0, Role::kReduced));
  Value* windows = op.Clone()[0];
  if (is_here == nullptr) return {windows};
  const Dims batch = ir::OtherDims(std::ssize(shard), op.op.Ints(Attr::kOffsetDims));
  is_here = builder.Broadcast(builder.Reshape(is_here, ir::Pick(shard, batch)), shard, batch);
  return {KeepForSum(builder, is_here, windows)};
}

Values ShardScatter(ShardedOp& op) {
  const Indexing indexing(op.op);
  Dims indexed;
  for (const Indexing::SliceDim& dim : indexing.slice_dims) {
    if (dim.component >= 0 && !op.split(dim.of_array).is_whole()) indexed.push_back(dim.of_array);
  }
  LocalizeIndices(op, indexing, indexed);
  if (!op.strategy.reduced.is_whole()) {
    op.combiner = op.op.regions[0].ops[0]->opcode;
    Value* identity = ir::IdentityOf(op.combiner, op.op.shape().type, op.builder);
    op.operands[0].local = op.builder.KeepInFirstPart(op.strategy.reduced, op.local(0), identity);
  }
  return op.Clone();
}

}  // namespace tilerun::spmd
