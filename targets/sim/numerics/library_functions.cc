#include "targets/sim/numerics/library_functions.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <ranges>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "compiler/eval/convert.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"
#include "targets/sim/numerics/exceptions.h"

namespace tilerun::numerics {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;

// These bound the work on a Python loop whose trips all have one place.
constexpr size_t kMaxOutcomes = 16;
constexpr size_t kMaxFunctionOps = 4096;

void AddOnce(ir::Values& values, Value* value) {
  if (std::ranges::find(values, value) == values.end()) values.push_back(value);
}

// The scalar constant that fills `value`, if one does.
const Op* ConstantIn(const Value* value) {
  const Op* op = value->producer;
  while (op != nullptr &&
         (op->opcode == Opcode::kBroadcastInDim || op->opcode == Opcode::kConvert)) {
    op = op->operands[0]->producer;
  }
  return op != nullptr && op->opcode == Opcode::kConstant && op->shape().rank() == 0 ? op : nullptr;
}

// Also true where a select puts such a constant in, as that of the padding of a shard does.
bool IsSpecialConstant(const Value* value) {
  if (const Op* select = ir::ProducerIf(value, Opcode::kSelect)) value = select->operands[2];
  const Op* op = ConstantIn(value);
  if (op == nullptr) return false;
  std::complex<double> number;
  eval::Convert(op->shape().type, op->literal().data(), ElementType::kC128,
                reinterpret_cast<std::byte*>(&number), 1);
  return !std::isfinite(number.real()) || !std::isfinite(number.imag());
}

}  // namespace

// Where columns are unknown, only the framework's name for the op tells the calls on a line apart.
bool ComeFromOneCall(const Op& x, const Op& y) {
  if (x.location == nullptr || y.location == nullptr) return false;
  const auto place = [](const ir::SourceLocation& at) {
    return std::tie(at.file, at.line, at.column);
  };
  const ir::SourceLocation& at = *x.location;
  return place(at) == place(*y.location) &&
         (at.column != 0 || (!at.scope.empty() && at.scope == y.location->scope));
}

// The loops of special functions work on each element alone.
bool KeepsPositions(const Op& op) {
  return ir::IsElementwise(op.opcode) || ir::IsLoopOrCase(op.opcode) ||
         op.opcode == Opcode::kBitcastConvert || op.opcode == Opcode::kBroadcastInDim ||
         op.opcode == Opcode::kOptimizationBarrier;
}

LibraryCalls::LibraryCalls(const ir::Block& block) {
  for (const auto& op : block.ops) positions_.emplace(op.get(), positions_.size());
  absl::flat_hash_set<const Value*> seen(block.results.begin(), block.results.end());  // By users.
  for (const auto& op : std::views::reverse(block.ops)) {
    Fate fate = std::move(fates_[op.get()]);
    fates_.erase(op.get());
    const ir::Values results = ir::ResultsOf(*op);
    const auto is_seen = [&](const Value* result) { return seen.contains(result); };
    const bool is_loop = ir::IsLoopOrCase(op->opcode);
    const bool ends_ways =
        fate.outcomes.size() > kMaxOutcomes || (!is_loop && std::ranges::any_of(results, is_seen));
    if (ends_ways) fate = {results};
    for (Value* result : results | std::views::filter(is_seen)) AddOnce(fate.outcomes, result);
    if (is_loop || !ends_ways) fates_[op.get()] = fate;

    const bool shows_operands = ir::HasSideEffect(*op);
    for (const Value* operand : op->operands) {
      if (operand->producer == nullptr) continue;
      if (shows_operands || !ComeFromOneCall(*operand->producer, *op)) {
        seen.insert(operand);
        continue;
      }
      Fate& earlier = fates_[operand->producer];
      for (Value* outcome : fate.outcomes) AddOnce(earlier.outcomes, outcome);
      earlier.keeps_positions &= fate.keeps_positions && KeepsPositions(*op);
      earlier.meets_select |= fate.meets_select || op->opcode == Opcode::kSelect;
    }
  }
}

const LibraryCalls::Fate* LibraryCalls::FateOf(const Op& op) const {
  const auto found = fates_.find(&op);
  return found == fates_.end() ? nullptr : &found->second;
}

LibraryCalls::Function LibraryCalls::Behind(const Op& op) const {
  Function function;
  absl::flat_hash_set<const Op*> known;
  const auto add_operands_of = [&](const Op& user) {
    for (Value* operand : user.operands) {
      const Op* producer = operand->producer;
      if (ConstantIn(operand) != nullptr) continue;
      if (producer && fates_.contains(producer) && ComeFromOneCall(*producer, op) &&
          (known.contains(producer) || known.size() < kMaxFunctionOps)) {
        if (known.insert(producer).second) function.ops.push_back(producer);
      } else if (IsFloatOrComplex(operand)) {
        AddOnce(function.inputs, operand);
      }
    }
  };
  add_operands_of(op);
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
  for (size_t i = 0; i < function.ops.size(); ++i) add_operands_of(*function.ops[i]);
  std::ranges::sort(function.ops, [&](const Op* x, const Op* y) { return Precedes(*x, *y); });
  return function;
}

bool IsFunctionByCases(const Op& last, const LibraryCalls::Function& function) {
  if (!ir::IsElementwise(last.opcode) || !IsFloatOrComplex(last.result())) return false;
  bool selects = false;
  bool computes = false;  // Unlike a plain `where`, of the user's own values.
  for (const Op* op : ir::Join(function.ops, {&last})) {
    // A function of whole arrays selects constants for what the user masks out or asks to fill.
    const bool mixes = op->opcode == Opcode::kGather || op->opcode == Opcode::kReduce;
    if (mixes && IsFloatOrComplex(op->result())) return false;
    selects = selects || op->opcode == Opcode::kSelect;
    if (!MayRound(*op) || op->opcode == Opcode::kConvert) continue;
    if (std::ranges::any_of(op->operands, IsSpecialConstant)) return false;
    computes = true;
  }
  return selects && computes;
}

}  // namespace tilerun::numerics
