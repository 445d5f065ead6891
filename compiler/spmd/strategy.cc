#include "compiler/spmd/strategy.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "compiler/ir/combiners.h"
#include "compiler/ir/dims.h"
#include "compiler/spmd/ragged.h"
#include "compiler/spmd/reshard.h"

namespace tilerun::spmd {
namespace {

using ir::Opcode;
using Splits = std::vector<Split>;

// What these cost beside one byte that is sent.
constexpr double kCostOfHeldByte = 1.0 / 4;
constexpr double kCostOfMultiply = 1.0 / 64;

// The operands that may stay unreduced along `first`'s parts, because the op is linear in them.
Dims LinearOperands(const ir::Op& op, int64_t first) {
  // Integers wrap around at their own width, and the narrowest floats may not hold a sum's parts.
  const ElementType from = op.operand_shape(first).type;
  const ElementType to = op.shape().type;
  const bool keeps_sums = from == to || (IsFloat(from) && IsFloat(to) && BitWidth(to) >= 16);
  switch (op.opcode) {
    case Opcode::kAdd:
    case Opcode::kBroadcastInDim:
    case Opcode::kConcatenate:
    case Opcode::kNegate:
    case Opcode::kReshape:
    case Opcode::kReverse:
    case Opcode::kSlice:
    case Opcode::kSubtract:
    case Opcode::kTranspose:
      return ir::Sequence(std::ssize(op.operands));
    case Opcode::kDotGeneral:
    case Opcode::kMultiply:
      return keeps_sums ? Dims{first} : Dims();
    case Opcode::kConvert:
    case Opcode::kDivide:
      return first == 0 && IsFloat(from) && keeps_sums ? Dims{0} : Dims();
    case Opcode::kDynamicSlice:
      return first == 0 ? Dims{0} : Dims();
    case Opcode::kDynamicUpdateSlice:
      return first < 2 ? Dims{0, 1} : Dims();
    case Opcode::kReduce:
      return first == 0 && ir::ReducibleOpcode(op.regions[0]) == Opcode::kAdd ? Dims{0} : Dims();
    default:
      return {};
  }
}

class Chooser {
 public:
  Chooser(const ir::Op& op, const FactorRule& rule, std::vector<Placement> placements,
          const DeviceScope& scope)
      : op_(op),
        rule_(rule),
        scope_(scope),
        shapes_(ir::ShapesOf(ir::Join(op.operands, ir::ResultsOf(op)))),
        placements_(std::move(placements)) {
    if (op.results.empty() || placements_.back().unreduced.is_whole()) return;
    for (int64_t i = 0; i < rule.operand_count && linear_.empty(); ++i) {
      if (!placements_[i].unreduced.is_whole()) linear_ = LinearOperands(op, i);
      if (!linear_.empty()) carried_ = placements_[i].unreduced;
    }
  }

  // Each array in turn gets to lead: the factors take its splits first, then those of the others.
  std::vector<Splits> Candidates() const {
    std::vector<Splits> candidates;
    const auto add = [&](Splits splits) {
      MakeValid(splits);
      if (std::ranges::count(candidates, splits) == 0) candidates.push_back(std::move(splits));
    };
    const auto is_empty = [](const Shape& shape) { return shape.element_count() == 0; };
    if (rule_.factors.empty() || std::ranges::any_of(shapes_, is_empty))
      return {Splits(rule_.factors.size())};
    Dims order = ir::Sequence(rule_.operand_count);
    std::ranges::stable_sort(order, std::greater(),
                             [&](int64_t i) { return shapes_[i].byte_size(); });
    order = ir::Join(ir::Sequence(std::ssize(op_.results), rule_.operand_count), order);
    for (const int64_t lead : std::span(order).first(std::min(order.size(), kMaxLeads))) {
      Splits splits(rule_.factors.size());
      Adopt(lead, splits);
      // Alone, a result avoids partial sums.
      if (lead >= rule_.operand_count) add(splits);
      for (const int64_t array : order) Adopt(array, splits);
      add(splits);
      if (MoveWholeSplits(lead, splits)) add(splits);
    }
    return candidates;
  }

  Strategy Complete(Splits splits) const {
    Strategy strategy;
    for (size_t f = 0; f < splits.size(); ++f) {
      if (rule_.factors[f].role == Role::kReduced)
        strategy.reduced = Then(strategy.reduced, splits[f]);
    }
    for (int64_t i = 0; i < std::ssize(shapes_); ++i) {
      Placement placement;
      for (const DimFactors& dim : rule_.arrays[i]) {
        Split split;
        for (const int factor : dim) {
          if (!StaysWhole(i, factor, splits[factor])) split = Then(split, splits[factor]);
        }
        placement.dims.push_back(std::move(split));
      }
      const bool is_operand = i < rule_.operand_count;
      if (!is_operand) placement.unreduced = Then(carried_, strategy.reduced);
      if (ir::Contains(linear_, i)) placement.unreduced = carried_;
      (is_operand ? strategy.operands : strategy.results).push_back(std::move(placement));
    }
    strategy.splits = std::move(splits);
    return strategy;
  }

  double Cost(const Strategy& strategy,
              absl::FunctionRef<bool(size_t, const Placement&)> is_at_hand) const {
    double cost = 0;
    const std::vector<Placement> used = ir::Join(strategy.operands, strategy.results);
    for (size_t i = 0; i < used.size(); ++i) {
      cost += kCostOfHeldByte * static_cast<double>(used[i].ShardShape(shapes_[i]).byte_size());
      if (i >= strategy.operands.size()) {
        cost += PlanReshard(shapes_[i], used[i], placements_[i], scope_).cost;
      } else if (!is_at_hand(i, used[i])) {
        cost += PlanReshard(shapes_[i], placements_[i], used[i], scope_).cost;
      }
    }
    const bool is_ragged = IsRaggedProduct(op_);
    if (op_.opcode != Opcode::kDotGeneral && op_.opcode != Opcode::kConvolution && !is_ragged)
      return cost;
    // A row of a ragged product meets only one of the groups.
    double multiplies = is_ragged ? 1 / static_cast<double>(shapes_[2].dims.back()) : 1;
    for (size_t f = 0; f < rule_.factors.size(); ++f) {
      multiplies *= static_cast<double>(rule_.factors[f].size) /
                    static_cast<double>(strategy.splits[f].count());
    }
    return cost + kCostOfMultiply * multiplies;
  }

 private:
  // Bounds the search for an op with many arrays.
  static constexpr size_t kMaxLeads = 6;

  Split Used(const Splits& splits) const { return Placement{splits, carried_}.Used(); }

  // An operand that is fetched from need not be cut first, if all those devices have all of it.
  bool StaysWhole(int64_t array, int factor, const Split& split) const {
    return rule_.factors[factor].role == Role::kShifted && ir::Contains(rule_.fetched, array) &&
           AreIndependent(placements_[array].Used(), split);
  }

  template <typename Visit>
  void ForEachShare(int64_t array, Visit visit) const {
    for (int64_t d = 0; d < shapes_[array].rank(); ++d) {
      const DimFactors& dim = rule_.arrays[array][d];
      const auto shares = Project(placements_[array].dims[d], dim, rule_.factors);
      for (size_t i = 0; i < dim.size(); ++i) visit(dim[i], shares[i]);
    }
  }

  void Adopt(int64_t array, Splits& splits) const {
    ForEachShare(array, [&](int factor, const Split& share) {
      Split& split = splits[factor];
      if (rule_.factors[factor].role == Role::kWhole || share.count() <= split.count() ||
          !IsMajorOf(split, share)) {
        return;
      }
      split = Then(split, IndependentMajor(share.After(split.count()), Used(splits)));
    });
  }

  // Gives the splits that the op cannot have where they are to free factors, as for a sort along a
  // split dimension. An all-to-all then does the work of a gather.
  bool MoveWholeSplits(int64_t array, Splits& splits) const {
    Split homeless;
    ForEachShare(array, [&](int factor, const Split& share) {
      if (rule_.factors[factor].role == Role::kWhole) homeless = Then(homeless, share);
    });
    if (homeless.is_whole()) return false;
    ForEachShare(array, [&](int factor, const Split&) {
      const Factor& free = rule_.factors[factor];
      if (free.role != Role::kFree || free.size % splits[factor].count() != 0) return;
      const Split digit =
          EvenMajor(IndependentMajor(homeless, Used(splits)), free.size / splits[factor].count());
      splits[factor] = Then(splits[factor], digit);
      homeless = homeless.After(digit.count());
    });
    return true;
  }

  // A shard of a dimension with several factors must be one run of elements, with no padding.
  void MakeValid(Splits& splits) const {
    for (size_t f = 0; f < splits.size(); ++f) {
      const Factor& factor = rule_.factors[f];
      if (!factor.needs_even_shards) continue;
      splits[f] = LongestMajor(EvenMajor(splits[f], factor.size), [&](const Split& major) {
        return factor.size / major.count() >= factor.least_shard;
      });
    }
    for (bool has_changed = true; std::exchange(has_changed, false);) {
      for (const std::vector<DimFactors>& array : rule_.arrays) {
        for (const DimFactors& dim : array)
          has_changed |= dim.size() > 1 && MakeContiguous(dim, splits);
      }
    }
  }

  bool MakeContiguous(const DimFactors& dim, Splits& splits) const {
    bool has_changed = false;
    bool may_split = true;
    for (const int factor : dim) {
      const int64_t size = rule_.factors[factor].size;
      Split valid = may_split ? EvenMajor(splits[factor], size) : Split();
      has_changed |= valid != splits[factor];
      may_split &= valid.count() == size;
      splits[factor] = std::move(valid);
    }
    return has_changed;
  }

  const ir::Op& op_;
  const FactorRule& rule_;
  const DeviceScope& scope_;
  std::vector<Shape> shapes_;          // Of the operands, then the results.
  std::vector<Placement> placements_;  // As they are, then as they should be.
  Dims linear_;
  Split carried_;  // What those operands and the result are unreduced along.
};

}  // namespace

Strategy ChooseStrategy(const ir::Op& op, const FactorRule& rule,
                        const std::vector<Placement>& operands,
                        const std::vector<Placement>& results, const DeviceScope& scope,
                        absl::FunctionRef<bool(size_t operand, const Placement&)> is_at_hand) {
  const Chooser chooser(op, rule, ir::Join(operands, results), scope);
  std::vector<Splits> candidates = chooser.Candidates();
  if (candidates.size() == 1) return chooser.Complete(std::move(candidates[0]));
  Strategy best;
  double least = std::numeric_limits<double>::infinity();
  for (Splits& splits : candidates) {
    Strategy strategy = chooser.Complete(std::move(splits));
    if (const double cost = chooser.Cost(strategy, is_at_hand); cost < least) {
      least = cost;
      best = std::move(strategy);
    }
  }
  return best;
}

}  // namespace tilerun::spmd
