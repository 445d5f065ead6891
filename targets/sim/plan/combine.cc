#include "targets/sim/plan/combine.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/dot.h"
#include "compiler/ir/rewrite.h"
#include "compiler/memory/memory_graph.h"

namespace tilerun::tiles {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;
using ir::Value;

// How many ops, such as a weight's conversion, may move up so that an op can join an earlier one.
constexpr int kMaxMovedOps = 32;
constexpr size_t kMaxGroupsTried = 4;

// A dimension of the operand that is not shared, and the one that it becomes in the result.
struct Axis {
  int64_t of_operand = 0;
  int64_t of_result = 0;
};

std::optional<Axis> AxisOf(const Op& op, int own) {
  if (op.opcode == Opcode::kGather) {
    if (op.Int(Attr::kIndexVectorDim) == 0 || !op.Ints(Attr::kOperandBatchingDims).empty()) {
      return std::nullopt;
    }
    return Axis{0, ir::OtherDims(op.shape().rank(), op.Ints(Attr::kOffsetDims))[0]};
  }
  const Dims free = ir::SideOf(op, own).free;
  if (free.empty()) return std::nullopt;
  return Axis{free[0], own == 1 ? op.shape().rank() - std::ssize(free)
                                : std::ssize(op.Ints(Attr::kLhsBatchingDimensions))};
}

// Makes one op of those of a kind that differ only in the operand `own`.
class Combiner {
 public:
  Combiner(Opcode opcode, int own) : opcode_(opcode), own_(own) {}

  void Run(ir::Block& block) {
    absl::flat_hash_map<const Value*, std::vector<const Op*>> leaders;  // By the shared operand.
    for (const auto& op : block.ops) {
      positions_.emplace(op.get(), positions_.size());
      if (op->opcode != opcode_ || !AxisOf(*op, own_)) continue;
      std::vector<const Op*>& open = leaders[op->operands[1 - own_]];
      auto leader = std::ranges::find_if(open, [&](const Op* x) { return CanJoin(*op, *x); });
      if (leader == open.end()) leader = open.insert(open.begin(), op.get());
      groups_[*leader].push_back(op.get());
      open.resize(std::min(open.size(), kMaxGroupsTried));
    }
    ir::RewriteBlock(block, [&](Op& op, ir::Builder& b) -> ir::Replacement {
      const auto group = groups_.find(&op);
      if (group != groups_.end() && group->second.size() > 1) Merge(group->second, b);
      return {};
    });
  }

 private:
  bool CanJoin(const Op& op, const Op& leader) const {
    if (op.attributes != leader.attributes || op.shape().type != leader.shape().type ||
        op.operand_shape(own_).rank() != leader.operand_shape(own_).rank()) {
      return false;
    }
    Shape shape = op.operand_shape(own_);
    const int64_t along = AxisOf(op, own_)->of_operand;
    shape.dims[along] = leader.operand_shape(own_).dims[along];
    int budget = kMaxMovedOps;
    return shape == leader.operand_shape(own_) && CanMoveUp(op.operands[own_], leader, budget);
  }

  bool IsMadeBefore(const Value* value, const Op& leader) const {
    return value->producer == nullptr || positions_.at(value->producer) < positions_.at(&leader);
  }

  bool CanMoveUp(const Value* value, const Op& leader, int& budget) const {
    if (IsMadeBefore(value, leader)) return true;
    const Op& op = *value->producer;
    --budget;
    return (memory::IsView(op) || (memory::IsCheap(op) && op.opcode != Opcode::kGather)) &&
           budget >= 0 && std::ranges::all_of(op.operands, [&](const Value* x) {
             return CanMoveUp(x, leader, budget);
           });
  }

  Value* MoveUp(Value* value, const Op& leader, ir::Builder& b) const {
    if (IsMadeBefore(value, leader)) return value;
    ir::Values operands = value->producer->operands;
    for (Value*& operand : operands) operand = MoveUp(operand, leader, b);
    return b.Clone(*value->producer, operands)->result();
  }

  // Each member becomes, where it stands, a slice of the joint result.
  void Merge(const std::vector<Op*>& members, ir::Builder& b) const {
    const Op& leader = *members[0];
    const Axis axis = *AxisOf(leader, own_);
    ir::Values parts;
    for (const Op* op : members) parts.push_back(MoveUp(op->operands[own_], leader, b));
    ir::Values operands = leader.operands;
    operands[own_] = b.Concatenate(parts, axis.of_operand);
    Shape shape = leader.shape();
    shape.dims[axis.of_result] = operands[own_]->shape.dims[axis.of_operand];
    Value* joint = b.CreateOne(opcode_, operands, shape, leader.attributes);

    Dims starts(shape.rank(), 0);
    for (Op* op : members) {
      Dims limits = op->shape().dims;
      limits[axis.of_result] += starts[axis.of_result];
      op->opcode = Opcode::kSlice;
      op->operands = {joint};
      op->attributes = {{Attr::kStartIndices, starts},
                        {Attr::kLimitIndices, limits},
                        {Attr::kStrides, Dims(shape.rank(), 1)}};
      starts[axis.of_result] = limits[axis.of_result];
    }
  }

  const Opcode opcode_;
  const int own_;
  absl::flat_hash_map<const Op*, size_t> positions_;
  absl::flat_hash_map<const Op*, std::vector<Op*>> groups_;  // By the first member.
};

}  // namespace

void Combine(ir::Block& main, const config::Options& options) {
  ir::ForEachArrayBlock(main, [&](ir::Block& block) {
    if (options.sim().combine_products()) {
      for (const int own : {1, 0}) Combiner(Opcode::kDotGeneral, own).Run(block);
    }
    if (options.sim().combine_lookups()) Combiner(Opcode::kGather, 1).Run(block);
  });
}

}  // namespace tilerun::tiles
