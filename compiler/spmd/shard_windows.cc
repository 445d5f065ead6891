// Ops that slide a window. Each device fetches the borders that its own windows reach.

#include <algorithm>

#include "base/arithmetic.h"
#include "compiler/ir/combiners.h"
#include "compiler/passes/expand_select_and_scatter.h"
#include "compiler/spmd/halo.h"
#include "compiler/spmd/sharded_op.h"
#include "config/options.pb.h"

namespace tilerun::spmd {
namespace {

using ir::Attr;
using ir::Opcode;
using ir::Value;
using ir::Values;

// One dimension of a window.
struct Window {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t low_padding = 0;
  int64_t base_dilation = 1;
  int64_t dilation = 1;

  // How many elements `count` windows cover.
  int64_t Reach(int64_t count) const { return (count - 1) * stride + (size - 1) * dilation + 1; }
};

void SetEntry(ir::Attributes& attributes, Attr attr, size_t index, int64_t value) {
  Dims list = std::get<Dims>(*attributes.Find(attr));
  list[index] = value;
  attributes.Set(attr, std::move(list));
}

void SetPadding(ir::Attributes& attributes, size_t index, int64_t padding) {
  SetEntry(attributes, Attr::kPadding, 2 * index, padding);
  SetEntry(attributes, Attr::kPadding, 2 * index + 1, padding);
}

// Leaves `x` dilated and padded, with what this device's share of `count` windows reads.
void FetchForWindows(ShardBuilder& builder, const Window& window, int64_t count, int64_t dim,
                     const Split& split, Value* fill, Sharded& x) {
  const int64_t share = CeilDiv(count, split.count());
  Dilate(builder, dim, window.base_dilation - 1, fill, x);
  FetchRuns(builder,
            {.dim = dim,
             .split = split,
             .starts = EvenlySpaced(split, -window.low_padding, share * window.stride),
             .length = window.Reach(share),
             .fill = fill,
             .needed_limit = window.Reach(count) - window.low_padding},
            x);
}

// Both operands are split along a spatial dimension, and each device sums over its part. Either
// operand can stay as it is, if the other's borders come to it. Returns the padding that is left.
int64_t FetchForLargeKernel(ShardedOp& op, Window window, int64_t count, int64_t input_dim,
                            int64_t kernel_dim) {
  ShardBuilder& builder = op.builder;
  Sharded& input = op.operands[0];
  Sharded& kernel = op.operands[1];
  const Split split = kernel.placement.dims[kernel_dim];
  const auto zero = [&](const Sharded& x) { return builder.Splat(x.shape.WithDims({}), 0); };
  const auto bytes_across = [](const Sharded& x, int64_t dim) {
    return x.local->shape.byte_size() / x.local->shape.dims[dim];
  };
  const bool moves_kernel = !op.options.halo_on_left_operand() && window.dilation == 1 &&
                            2 * bytes_across(kernel, kernel_dim) < bytes_across(input, input_dim);
  Dilate(builder, input_dim, window.base_dilation - 1, zero(input), input);
  if (moves_kernel) {
    const int64_t shard_size = input.local->shape.dims[input_dim];
    const int64_t slide = (count - 1) * window.stride;
    FetchRuns(builder,
              {kernel_dim, split, EvenlySpaced(split, window.low_padding - slide, shard_size),
               shard_size + slide, zero(kernel)},
              kernel);
    return slide;
  }
  window.size = kernel.local->shape.dims[kernel_dim];
  FetchRuns(
      builder,
      {input_dim, split, EvenlySpaced(split, -window.low_padding, window.size * window.dilation),
       window.Reach(count), zero(input)},
      input);
  return 0;
}

// Which elements of what these fetches have left in `x` lie within the array. Null if all do.
Value* IsInArray(ShardBuilder& builder, const std::vector<Fetch>& fetches, const Sharded& x) {
  Value* is_inside = nullptr;
  for (const Fetch& fetch : fetches) {
    const int64_t size = x.shape.dims[fetch.dim];
    const auto [least, most] = std::ranges::minmax(fetch.starts);
    if (least >= 0 && most + fetch.length <= size) continue;
    Value* first = builder.ByPart(fetch.split, fetch.starts);
    is_inside = builder.Both(
        is_inside,
        builder.IsWithin(builder.Positions(x.local->shape.dims, fetch.dim, first), 0, size));
  }
  return is_inside;
}

}  // namespace

Values ShardConvolution(ShardedOp& op) {
  using enum Attr;
  const ir::Op& conv = op.op;
  ZeroSummedPadding(op);
  for (size_t i = 0; i < conv.Ints(kInputSpatialDimensions).size(); ++i) {
    const int64_t x = conv.Ints(kInputSpatialDimensions)[i];
    const int64_t w = conv.Ints(kKernelSpatialDimensions)[i];
    const int64_t y = conv.Ints(kOutputSpatialDimensions)[i];
    const Window window = {conv.operand_shape(1).dims[w], conv.Ints(kWindowStrides)[i],
                           conv.Ints(kPadding)[2 * i], conv.Ints(kLhsDilation)[i],
                           conv.Ints(kRhsDilation)[i]};
    int64_t padding = 0;
    if (!op.split(y).is_whole()) {
      Value* zero = op.builder.Splat(conv.operand_shape(0).WithDims({}), 0);
      FetchForWindows(op.builder, window, conv.shape().dims[y], x, op.split(y), zero,
                      op.operands[0]);
    } else if (!op.operands[1].placement.dims[w].is_whole()) {
      padding = FetchForLargeKernel(op, window, conv.shape().dims[y], x, w);
    } else {
      continue;
    }
    SetPadding(op.attributes, i, padding);
    SetEntry(op.attributes, kLhsDilation, i, 1);
  }
  for (const Attr groups : {kBatchGroupCount, kFeatureGroupCount}) {
    // The groups are the first factor.
    if (conv.Int(groups) > 1)
      op.attributes.Set(groups, conv.Int(groups) / op.strategy.splits[0].count());
  }
  return op.Clone();
}

Values ShardReduceWindow(ShardedOp& op) {
  using enum Attr;
  const ir::Op& reduce = op.op;
  const size_t count = reduce.results.size();
  for (const int64_t d : op.SplitDims(0, Role::kShifted)) {
    const Window window = {reduce.Ints(kWindowDimensions)[d], reduce.Ints(kWindowStrides)[d],
                           reduce.Ints(kPadding)[2 * d], reduce.Ints(kBaseDilations)[d],
                           reduce.Ints(kWindowDilations)[d]};
    for (size_t i = 0; i < count; ++i) {
      FetchForWindows(op.builder, window, reduce.shape().dims[d], d, op.split(d),
                      op.local(count + i), op.operands[i]);
    }
    SetPadding(op.attributes, d, 0);
    SetEntry(op.attributes, kBaseDilations, d, 1);
  }
  return op.Clone();
}

// Each device runs all the windows that touch its shard, and then keeps its shard of the outcome.
// No value could stand for the operand's padding, as any may win against a NaN, so it is masked.
Values ShardSelectAndScatter(ShardedOp& op) {
  ShardBuilder& builder = op.builder;
  const Shape shard = op.ShardShape();
  const Opcode combiner = op.op.regions[1].ops[0]->opcode;
  std::vector<Fetch> reaches;
  std::vector<Fetch> trims;
  for (const int64_t d : op.SplitDims(0, Role::kShifted)) {
    const Window window = {op.op.Ints(Attr::kWindowDimensions)[d],
                           op.op.Ints(Attr::kWindowStrides)[d], op.op.Ints(Attr::kPadding)[2 * d]};
    Fetch source = {d, op.split(d), {}, 1, ir::IdentityOf(combiner, shard.type, builder)};
    Fetch& operand = reaches.emplace_back(d, op.split(d));
    Fetch& trim = trims.emplace_back(d, op.split(d), Dims(), shard.dims[d], op.local(2));
    for (const int64_t start : EvenlySpaced(op.split(d), window.low_padding, shard.dims[d])) {
      const int64_t first = CeilDiv(start - window.size + 1, window.stride);
      const int64_t last = FloorDiv(start + shard.dims[d] - 1, window.stride);
      source.length = std::max(source.length, last - first + 1);
      source.starts.push_back(first);
      operand.starts.push_back(first * window.stride - window.low_padding);
      trim.starts.push_back(start - first * window.stride);
    }
    operand.length = window.Reach(source.length);
    FetchRuns(builder, operand, op.operands[0]);
    FetchRuns(builder, source, op.operands[1]);
    SetPadding(op.attributes, d, 0);
  }
  Value* wide = op.Clone({op.local(0)->shape})[0];
  if (Value* is_inside = IsInArray(builder, reaches, op.operands[0]))
    wide = passes::ExpandSelectAndScatter(*wide->producer, is_inside, builder);
  Sharded result = {wide, wide->shape, Placement::Replicated(shard.rank())};
  for (const Fetch& trim : trims) FetchRuns(builder, trim, result);
  return {result.local};
}

}  // namespace tilerun::spmd
