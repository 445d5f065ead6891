// Ops that combine the elements along a dimension.

#include <algorithm>

#include "compiler/ir/combiners.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/dims.h"
#include "compiler/spmd/sharded_op.h"

namespace tilerun::spmd {
namespace {

using ir::Attr;
using ir::Opcode;
using ir::Value;
using ir::Values;

void FillReducedPadding(ShardedOp& op, size_t operand, Value* fill) {
  Sharded& x = op.operands[operand];
  for (const int64_t d : op.SplitDims(operand, Role::kReduced))
    x.local = op.builder.FillPadding(x, d, fill);
}

// Whether it does no harm if every device starts from `init`.
bool MayRepeat(Opcode combiner, const Value* init) {
  if (combiner != Opcode::kAdd && combiner != Opcode::kMultiply && combiner != Opcode::kXor)
    return true;
  const Literal* literal = ir::SplatOf(init);
  if (literal == nullptr || combiner == Opcode::kMultiply) return false;
  return std::ranges::all_of(literal->bytes(), [](std::byte byte) { return byte == std::byte(); });
}

// The groups along one split of a placement.
ShardBuilder::Groups AlongDim(Placement placement, int64_t dim) {
  Split along = placement.dims[dim];
  placement.dims.erase(placement.dims.begin() + dim);
  return {std::move(along), placement.Used()};
}

// For a combiner that no collective knows, every device combines all the partial results.
Values ReduceByGathering(ShardedOp& op) {
  ShardBuilder& builder = op.builder;
  const size_t count = op.op.results.size();
  Values inits;
  for (size_t i = 0; i < count; ++i) {
    inits.push_back(op.local(count + i));
    FillReducedPadding(op, i, inits[i]);
  }
  Values partials = op.Clone();
  for (Placement& placement : op.strategy.results) placement.unreduced = {};
  for (Value*& partial : partials) {
    partial = builder.AllGather(builder.Reshape(partial, ir::Join({1}, partial->shape.dims)), 0,
                                {op.strategy.reduced, op.strategy.results[0].Used()});
  }
  return ir::ResultsOf(*builder.Reduce(partials, inits, {0}, ir::CloneBlock(op.op.regions[0])));
}

}  // namespace

void ZeroSummedPadding(ShardedOp& op) {
  for (const size_t side : {0, 1}) {
    FillReducedPadding(op, side, op.builder.Splat(op.local(side)->shape.WithDims({}), 0));
  }
}

Values ShardDot(ShardedOp& op) {
  ZeroSummedPadding(op);
  return op.Clone();
}

Values ShardReduce(ShardedOp& op) {
  const Split partial = op.strategy.results[0].unreduced;
  if (partial.is_whole()) return op.Clone();
  const std::optional<Opcode> combiner = ir::ReducibleOpcode(op.op.regions[0]);
  if (!combiner) return ReduceByGathering(op);
  op.combiner = *combiner;
  Value* identity = ir::IdentityOf(*combiner, op.op.shape().type, op.builder);
  FillReducedPadding(op, 0, identity);
  if (!MayRepeat(*combiner, op.op.operands[1])) {
    op.operands[1].local = op.builder.KeepInFirstPart(partial, op.local(1), identity);
  }
  return op.Clone();
}

// The devices share their totals, and each starts from those of the shards before its own.
Values ShardScan(ShardedOp& op) {
  ShardBuilder& builder = op.builder;
  const int64_t dim = op.op.Int(Attr::kDimension);
  if (op.split(dim).is_whole()) return op.Clone();
  const bool is_reversed = op.op.Int(Attr::kReverse) != 0;
  Value* init = op.local(1);
  Value* x = builder.FillPadding(op.operands[0], dim, init);
  Dims one = x->shape.dims;
  one[dim] = 1;
  // The scan of `first` and then `rest`, in the op's direction.
  const auto scan_after = [&](Value* first, Value* rest) {
    op.operands[0].local =
        builder.Concatenate(is_reversed ? Values{rest, first} : Values{first, rest}, dim);
    return op.Clone({op.local(0)->shape})[0];
  };
  Value* total = builder.Reduce({x}, {init}, {dim}, ir::CloneBlock(op.op.regions[0]))->result();
  Value* totals =
      builder.AllGather(builder.Reshape(total, one), dim, AlongDim(op.strategy.results[0], dim));
  Value* running = scan_after(builder.Broadcast(init, one), totals);
  Value* place =
      builder.ByPart(op.split(dim), ir::Sequence(op.split(dim).count(), is_reversed ? 1 : 0));
  Value* scanned = scan_after(builder.DynamicSliceInDim(running, dim, place, 1), x);
  const int64_t start = is_reversed ? 0 : 1;
  return {builder.SliceInDim(scanned, dim, start, start + x->shape.dims[dim])};
}

// The top k of all are among the top k of each shard. Ties still go to the lower index.
Values ShardTopK(ShardedOp& op) {
  ShardBuilder& builder = op.builder;
  const int64_t last = op.op.shape().rank() - 1;
  const ShardBuilder::Groups groups = AlongDim(op.operands[0].placement, last);
  Values nearby = op.Clone();
  if (groups.along.is_whole()) return nearby;
  const Shape& shape = nearby[1]->shape;
  Value* offset =
      builder.Convert(builder.Offset(groups.along, op.local(0)->shape.dims[last]), shape.type);
  Value* indices = builder.Binary(Opcode::kAdd, nearby[1], builder.Broadcast(offset, shape.dims));
  op.operands[0].local = builder.AllGather(nearby[0], last, groups);
  const Values best = op.Clone();

  // Each device fills in the indices of its own winners, so those of the losers never travel.
  Value* first = builder.Convert(builder.Offset(groups.along, shape.dims[last]), shape.type);
  Value* places = builder.Binary(Opcode::kSubtract, best[1], builder.Broadcast(first, shape.dims));
  Value* own = builder.CreateOne(Opcode::kGather, {indices, places}, shape,
                                 {{Attr::kCollapsedSliceDims, Dims{last}},
                                  {Attr::kIndexVectorDim, last + 1},
                                  {Attr::kOffsetDims, Dims()},
                                  {Attr::kOperandBatchingDims, ir::Sequence(last)},
                                  {Attr::kSliceSizes, Dims(last + 1, 1)},
                                  {Attr::kStartIndexMap, Dims{last}},
                                  {Attr::kStartIndicesBatchingDims, ir::Sequence(last)}});
  own = builder.KeepWhere(builder.IsWithin(places, 0, shape.dims[last]), own,
                          builder.IntegerSplat({shape.type, {}}, 0));
  return {best[0], builder.AllReduce(own, Opcode::kAdd, groups)};
}

}  // namespace tilerun::spmd
