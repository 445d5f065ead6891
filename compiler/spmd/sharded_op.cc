#include "compiler/spmd/sharded_op.h"

#include <algorithm>

#include "compiler/ir/dims.h"
#include "compiler/spmd/ragged.h"

namespace tilerun::spmd {

Shape ShardedOp::ShardShape(size_t result) const {
  return strategy.results[result].ShardShape(op.result(result)->shape);
}

Dims ShardedOp::SplitDims(size_t array, Role role) const {
  Dims dims = ir::Sequence(std::ssize(rule.arrays[array]));
  std::erase_if(dims, [&](int64_t d) {
    return std::ranges::none_of(rule.arrays[array][d], [&](int factor) {
      return rule.factors[factor].role == role && !strategy.splits[factor].is_whole();
    });
  });
  return dims;
}

ir::Values ShardedOp::Clone(std::vector<Shape> results) {
  while (results.size() < op.results.size()) results.push_back(ShardShape(results.size()));
  ir::Values locals;
  for (const Sharded& operand : operands) locals.push_back(operand.local);
  ir::Op* copy = builder.Create(op.opcode, std::move(locals), results, attributes);
  for (const ir::Block& region : op.regions) copy->regions.push_back(ir::CloneBlock(region));
  return ir::ResultsOf(*copy);
}

ir::Values ComputeOnShards(ShardedOp& op) {
  using enum ir::Opcode;
  if (std::ranges::all_of(op.strategy.splits, &Split::is_whole) && op.op.opcode != kReduce)
    return op.Clone();
  switch (op.op.opcode) {
    case kConcatenate:
      return ShardConcatenate(op);
    case kConvolution:
      return ShardConvolution(op);
    case kCustomCall:
      return IsRaggedProduct(op.op) ? ShardRaggedProduct(op) : op.Clone();
    case kDotGeneral:
      return ShardDot(op);
    case kDynamicSlice:
      return ShardDynamicSlice(op);
    case kDynamicUpdateSlice:
      return ShardDynamicUpdateSlice(op);
    case kGather:
      return ShardGather(op);
    case kIota:
      return ShardIota(op);
    case kPad:
      return ShardPad(op);
    case kReduce:
      return ShardReduce(op);
    case kReduceWindow:
      return ShardReduceWindow(op);
    case kReverse:
      return ShardReverse(op);
    case kScan:
      return ShardScan(op);
    case kScatter:
      return ShardScatter(op);
    case kSelectAndScatter:
      return ShardSelectAndScatter(op);
    case kSlice:
      return ShardSlice(op);
    case kTopK:
      return ShardTopK(op);
    default:
      return op.Clone();
  }
}

}  // namespace tilerun::spmd
