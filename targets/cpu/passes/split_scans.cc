#include <algorithm>
#include <array>

#include "absl/container/flat_hash_map.h"
#include "base/arithmetic.h"
#include "compiler/eval/evaluator.h"
#include "compiler/ir/combiners.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/threshold.h"
#include "compiler/loops/lower.h"
#include "targets/cpu/passes/even_parts.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;
using ir::Value;

// Counted in ops of the combiner.
constexpr ir::Threshold<int64_t> kWorkPerBlock(16 << 10, /*least=*/2);
constexpr ir::Threshold<int64_t> kLeastBlocks(16);
constexpr ir::Threshold<int64_t> kLeastBlockLength(64, /*least=*/2);
constexpr int64_t kMostBlocks = 1024;
// Threads can share this many separate scans instead, if each has a few cache lines across.
constexpr ir::Threshold<int64_t> kEnoughScans(16, /*least=*/4);
constexpr int64_t kBytesAcross = 256;

// Each block starts from the init.
bool MayRepeatInit(const Op& op) {
  const Literal* init = ir::SplatOf(op.operands[1]);
  if (init == nullptr) return false;
  const auto twice = eval::Evaluate(op.regions[0], std::array{*init, *init});
  return twice.ok() && std::ranges::equal((*twice)[0].bytes(), init->bytes());
}

int64_t BlockCount(const Op& op) {
  const Shape& shape = op.shape();
  const int64_t along = op.Int(Attr::kDimension);
  const int64_t length = shape.dims[along];
  const int64_t outer = Product(std::span(shape.dims).first(along));
  const int64_t work = shape.element_count() * std::ssize(op.regions[0].ops);
  const int64_t scans = outer * CeilDiv(shape.byte_size() / outer / length, kBytesAcross);
  if (work < kLeastBlocks * kWorkPerBlock || scans >= kEnoughScans) return 1;
  const int64_t wanted =
      std::min({work / outer / kWorkPerBlock, length / kLeastBlockLength, kMostBlocks});
  // A remainder costs a copy of the result, so fewer blocks are better than that.
  for (int64_t near = wanted; near >= 2 && near * outer >= kEnoughScans; near /= 2) {
    if (const int64_t count = EvenPartsNear(length, near); length % count == 0) return count;
  }
  return wanted;
}

// The region applied to each pair of elements.
Value* Combine(const ir::Block& region, Value* x, Value* y, ir::Builder& b) {
  absl::flat_hash_map<const Value*, Value*> arrays = {{region.argument(0), x},
                                                      {region.argument(1), y}};
  for (const auto& op : region.ops) {
    ir::Values operands;
    for (const Value* operand : op->operands) operands.push_back(arrays.at(operand));
    arrays[op->result()] = op->opcode == Opcode::kConstant
                               ? b.Broadcast(b.Constant(op->literal()), x->shape.dims)
                               : b.CreateOne(op->opcode, std::move(operands),
                                             op->shape().WithDims(x->shape.dims), op->attributes);
  }
  return arrays.at(region.results[0]);
}

ir::Replacement Split(Op& op, ir::Builder& b) {
  if (op.opcode != Opcode::kScan || !loops::CanLower(op) || op.shape().rank() == kMaxRank)
    return {};
  const int64_t count = BlockCount(op);
  if (count < 2 || !MayRepeatInit(op)) return {};

  const int64_t along = op.Int(Attr::kDimension);
  const bool reverse = op.Int(Attr::kReverse) != 0;
  Value* init = op.operands[1];
  const auto scan = [&](Value* x, Value* from, int64_t d) {
    Value* result = b.CreateOne(Opcode::kScan, {x, from}, x->shape,
                                {{Attr::kDimension, d}, {Attr::kReverse, int64_t{reverse}}});
    result->producer->regions.push_back(ir::CloneBlock(op.regions[0]));
    return result;
  };
  // These three count in the direction of the scan.
  const auto slice = [&](Value* x, int64_t d, int64_t first, int64_t end) {
    const int64_t size = x->shape.dims[d];
    return reverse ? b.SliceInDim(x, d, size - end, size - first) : b.SliceInDim(x, d, first, end);
  };
  const auto last = [&](Value* x, int64_t d) {
    return b.Reshape(slice(x, d, x->shape.dims[d] - 1, x->shape.dims[d]),
                     ir::Pick(x->shape.dims, ir::OtherDims(x->shape.rank(), {{d}})));
  };
  const auto join = [&](Value* earlier, Value* later) {
    return b.Concatenate({reverse ? later : earlier, reverse ? earlier : later}, along);
  };

  Dims dims = op.shape().dims;
  const int64_t length = dims[along];
  const int64_t covered = length / count * count;
  dims[along] = covered / count;
  dims.insert(dims.begin() + along, count);
  Value* blocks = b.Reshape(slice(op.operands[0], along, 0, covered), dims);
  // With a plain op, the totals come from a reduction, which only reads, and the scans start from
  // them. Any other combiner may depend on the order, so its scans come first and are corrected.
  const std::optional<Opcode> sole = ir::ReducibleOpcode(op.regions[0]);
  const bool is_plain = sole && (!IsComplex(init->shape.type) || sole == Opcode::kAdd);
  Value* apart = is_plain ? nullptr : scan(blocks, init, along + 1);
  Value* totals =
      is_plain ? b.Reduce({blocks}, {init}, {along + 1}, ir::CloneBlock(op.regions[0]))->result()
               : last(apart, along + 1);
  Value* ends = scan(totals, init, along);
  Value* starts = join(b.Broadcast(init, slice(ends, along, 0, 1)->shape.dims),
                       slice(ends, along, 0, count - 1));

  Value* result =
      is_plain ? scan(blocks, starts, along + 1)
               : Combine(op.regions[0],
                         b.Broadcast(starts, dims, ir::OtherDims(std::ssize(dims), {{along + 1}})),
                         apart, b);
  dims = op.shape().dims;
  dims[along] = covered;
  result = b.Reshape(result, dims);
  if (covered == length) return ir::ReplaceWith(result);
  // The rest starts with the last element of the blocks, and so is long enough for a kernel.
  Value* end = slice(ends, along, count - 1, count);
  Value* rest = scan(join(end, slice(op.operands[0], along, covered, length)), init, along);
  return ir::ReplaceWith(join(result, slice(rest, along, 1, length - covered + 1)));
}

}  // namespace

void SplitScans(ir::Block& main) { ir::RewriteArrayOps(main, Split); }

}  // namespace tilerun::cpu
