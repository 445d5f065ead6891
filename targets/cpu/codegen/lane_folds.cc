#include "targets/cpu/codegen/lane_folds.h"

#include <algorithm>

#include "targets/cpu/codegen/conversions.h"

namespace tilerun::codegen {

using llvm::IRBuilderBase;
using llvm::Value;

namespace {

// Of two floats, the greater takes six instructions to find if NaNs and signs of zero count, and
// each step of a reduction waits for the last. Of two integers it takes one.
Combiner LaneCombinerFor(const IRBuilderBase& b, const Combiner& combiner) {
  const ir::Opcode opcode = combiner.SoleOpcode().value_or(ir::Opcode::kAdd);
  // LLVM carries a long vector of single bits round a loop as so many scalars.
  if (combiner.type == ElementType::kPred &&
      (opcode == ir::Opcode::kAnd || opcode == ir::Opcode::kOr)) {
    return {.type = ElementType::kS8, .opcode = opcode};
  }
  if (!IsFloat(combiner.type) || BitWidth(combiner.type) <= 8 || IsFastMath(b) ||
      (opcode != ir::Opcode::kMaximum && opcode != ir::Opcode::kMinimum)) {
    return combiner;
  }
  const int width = BitWidth(combiner.type);
  if (width == 16) return {.type = ElementType::kS16, .opcode = opcode};
  return {.type = width == 32 ? ElementType::kS32 : ElementType::kS64, .opcode = opcode};
}

}  // namespace

LaneKeys::LaneKeys(IRBuilderBase& b, const Combiner& combiner)
    : b_(b), element_type_(combiner.type), combiner_(LaneCombinerFor(b, combiner)) {}

// The total order has NaNs at both ends. This wraps the far ones round to the end that wins.
Value* LaneKeys::Offset(const Value* keys) const {
  const int64_t nans = (int64_t{1} << MantissaBits(element_type_)) - 1;
  return llvm::ConstantInt::getSigned(keys->getType(),
                                      combiner_.opcode == ir::Opcode::kMaximum ? -nans : nans);
}

LlvmValues LaneKeys::From(LlvmValues elements) const {
  if (!differ()) return elements;
  if (element_type_ == ElementType::kPred)
    return {b_.CreateSExt(elements[0], elements[0]->getType()->getWithNewType(b_.getInt8Ty()))};
  Value* keys = TotalOrderKey(b_, elements[0]);
  return {b_.CreateAdd(keys, Offset(keys))};
}

LlvmValues LaneKeys::ToElements(LlvmValues keys) const {
  if (!differ()) return keys;
  if (element_type_ == ElementType::kPred) return {b_.CreateIsNeg(keys[0])};
  Value* bits = TotalOrderKey(b_, b_.CreateSub(keys[0], Offset(keys[0])));
  return {b_.CreateBitCast(bits, bits->getType()->getWithNewType(RegisterType(b_, element_type_)))};
}

LaneReduction::LaneReduction(IRBuilderBase& b, Combiner combiner, LlvmValues inits, Layout outer,
                             const std::vector<Layout>& element_layouts, int64_t steps)
    : b_(b), combiner_(combiner), keys_(b, combiner), outer_(std::move(outer)) {
  // StableHLO lets an init count any number of times, but users expect once.
  const bool one_lane = element_layouts.size() == 1 && element_layouts[0] == outer_;
  if (Value* identity = one_lane && !keys_.differ() ? nullptr : keys_.combiner().Identity(b)) {
    unused_inits_ = std::exchange(inits, LlvmValues(inits.size(), Spread(b, identity, {}, outer_)));
  }
  for (const Layout& layout : element_layouts) {
    LlvmValues start;
    for (Value* init : inits) start.push_back(Spread(b, init, outer_, layout));
    partials_.push_back({layout, RunningFold(b, keys_.combiner(), start, steps)});
  }
}

RunningFold& LaneReduction::FoldOf(const Layout& layout) {
  const auto partial = std::ranges::find(partials_, layout, &Partial::layout);
  TILERUN_CHECK(partial != partials_.end());
  return partial->fold;
}

void LaneReduction::Accumulate(const LlvmValues& elements, const Layout& layout) {
  RunningFold& fold = FoldOf(layout);
  fold.SetRecent(keys_.combiner().Apply(b_, fold.Recent(), keys_.From(elements)));
}

void LaneReduction::AddProducts(const LlvmValues& factors, const Layout& layout) {
  RunningFold& fold = FoldOf(layout);
  LlvmValues sums = fold.Recent();
  for (size_t i = 0; i < sums.size(); ++i) {
    sums[i] = b_.CreateIntrinsic(llvm::Intrinsic::fmuladd, {sums[i]->getType()},
                                 {factors[2 * i], factors[2 * i + 1], sums[i]});
  }
  fold.SetRecent(sums);
}

void LaneReduction::EndTrip() {
  for (Partial& partial : partials_) partial.fold.EndTrip();
}

// Halves the axis until one position is left.
LlvmValues LaneReduction::FoldAxis(LlvmValues values, Layout& layout, size_t axis) {
  const auto take = [&](int first, int count) {
    LlvmValues taken;
    for (Value* value : values) {
      taken.push_back(TakeLanes(b_, value, layout, layout[axis].variable, first, count));
    }
    return taken;
  };
  LlvmValues odd_ones;
  for (int& size = layout[axis].size; size > 1; size /= 2) {
    if (size % 2 == 1) {
      const LlvmValues last = take(size - 1, 1);
      odd_ones = odd_ones.empty() ? last : keys_.combiner().Apply(b_, last, odd_ones);
    }
    const LlvmValues low = take(0, size / 2);
    values = keys_.combiner().Apply(b_, low, take(size / 2, size / 2));
  }
  return odd_ones.empty() ? values : keys_.combiner().Apply(b_, values, odd_ones);
}

LlvmValues LaneReduction::Finish() {
  LlvmValues total;
  for (const Partial& partial : partials_) {
    LlvmValues values = partial.fold.Total();
    Layout layout = partial.layout;
    for (size_t axis = 0; axis < layout.size(); ++axis) {
      if (std::ranges::count(outer_, layout[axis]) == 0) values = FoldAxis(values, layout, axis);
    }
    total = total.empty() ? values : keys_.combiner().Apply(b_, total, values);
  }
  total = keys_.ToElements(total);
  return unused_inits_.empty() ? total : combiner_.Apply(b_, unused_inits_, total);
}

LaneScan::LaneScan(IRBuilderBase& b, const Combiner& combiner, const LlvmValues& inits,
                   int64_t steps)
    : b_(b), keys_(b, combiner), running_(b, keys_.combiner(), keys_.From(inits), steps) {}

LlvmValues LaneScan::Advance(LlvmValues elements, const Layout& layout,
                             loops::VariableId variable) {
  const Combiner& combiner = keys_.combiner();
  elements = keys_.From(elements);
  const std::vector<int> positions = Positions(layout, variable);
  const int lanes = LaneCount(layout);
  const int size = std::ranges::max(positions) + 1;
  const auto stride = static_cast<int>(std::ranges::find(positions, 1) - positions.begin());

  // In each round, the upper half of every block takes in the last element of its lower half.
  for (int half = 1; half < size; half *= 2) {
    std::vector<int> sources(lanes);
    std::vector<int> merged(lanes);
    for (int lane = 0; lane < lanes; ++lane) {
      const bool upper = (positions[lane] & half) != 0;
      sources[lane] = upper ? lane - (positions[lane] % half + 1) * stride : lane;
      merged[lane] = upper ? lanes + lane : lane;
    }
    LlvmValues lower;
    for (Value* value : elements) lower.push_back(Shuffle(b_, value, sources));
    const LlvmValues combined = combiner.Apply(b_, lower, elements);
    for (size_t i = 0; i < elements.size(); ++i)
      elements[i] = b_.CreateShuffleVector(elements[i], combined[i], merged);
  }

  Layout others = layout;
  others.erase(std::ranges::remove(others, variable, &LaneAxis::variable).begin(), others.end());
  const auto after = [&](LlvmValues before, const LlvmValues& rest) {
    for (Value*& value : before) value = Spread(b_, value, others, layout);
    return combiner.Apply(b_, before, rest);
  };
  const auto last_of = [&](LlvmValues values) {
    for (Value*& value : values) value = TakeLanes(b_, value, layout, variable, size - 1, 1);
    return values;
  };
  const LlvmValues recent = running_.Recent();
  const LlvmValues results = after(recent, elements);
  // One cheap op more keeps two shuffles out of the chain from step to step.
  running_.SetRecent(size > 1 && combiner.SoleOpcode()
                         ? combiner.Apply(b_, recent, last_of(elements))
                         : last_of(results));
  const LlvmValues earlier = running_.Earlier();
  return keys_.ToElements(earlier.empty() ? results : after(earlier, results));
}

}  // namespace tilerun::codegen
