#include "driver/runtime/estimate.h"

#include <algorithm>

#include "compiler/ir/builtins.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/op_facts.h"

namespace tilerun::runtime {
namespace {

constexpr double kFlopsPerSecond = 50e9;
constexpr double kTranscendentalsPerSecond = 2e9;
constexpr double kBytesPerSecond = 20e9;

// A trip waits for the one before, however little it does.
constexpr double kLeastSecondsPerTrip = 5e-9;
// A loop of unknown length, and a user's handler, are given the benefit of the doubt.
constexpr double kLeastUnknownSeconds = 40e-6;
// Sorts and decompositions run far below the rate of a product.
constexpr double kSlowStepsPerSecond = 2e9;
// The least that a product or a copy gives to a thread.
constexpr double kSecondsPerTask = 10e-6;

bool IsProduct(const ir::Op& op) {
  if (op.opcode == ir::Opcode::kFusion) {
    return std::ranges::any_of(op.regions[0].ops,
                               [](const auto& inner) { return IsProduct(*inner); });
  }
  return ir::KindOf(op.opcode) == ir::OpKind::kProduct || ir::FamilyOf(op) == ir::Family::kProduct;
}

// For the ops that their counts of flops and bytes do not describe.
double LeastSeconds(const ir::Op& op, const ir::Cost& cost) {
  if (cost.has_unbounded_loop) return kLeastUnknownSeconds;
  if (op.opcode == ir::Opcode::kWhile) {
    return kLeastSecondsPerTrip * static_cast<double>(ir::TripCount(op).value_or(1));
  }
  if (ir::IsMatrixRoutine(op) && !op.operands.empty() && op.operand_shape(0).rank() > 0) {
    const auto side = static_cast<double>(op.operand_shape(0).dims.back());
    return ir::Elements(op.operands[0]) * side / kSlowStepsPerSecond;
  }
  if (ir::KindOf(op.opcode) == ir::OpKind::kOrdering) return cost.flops / kSlowStepsPerSecond;
  const bool is_handler =
      op.opcode == ir::Opcode::kCustomCall && ir::BuiltinOf(op) == ir::Builtin::kNone;
  return is_handler ? kLeastUnknownSeconds : 0;
}

}  // namespace

double SecondsOf(const ir::Cost& cost) {
  return cost.flops / kFlopsPerSecond + cost.transcendentals / kTranscendentalsPerSecond +
         cost.bytes_accessed / kBytesPerSecond;
}

Estimate EstimateOf(const Thunk& thunk) {
  const ir::Op* const op = thunk.op();
  ir::Cost cost;
  if (op != nullptr) {
    cost = ir::CostOf(*op);
  } else {
    for (const Access& access : thunk.accesses()) {
      cost.bytes_accessed += static_cast<double>(access.slice.size);
    }
  }
  const double seconds = std::max(SecondsOf(cost), op == nullptr ? 0 : LeastSeconds(*op, cost));
  const bool splits_by_size = thunk.kind() == "copy" || thunk.kind() == "memset" ||
                              (thunk.kind() == "library" && op != nullptr && IsProduct(*op));
  if (!splits_by_size) return {seconds, thunk.task_count()};
  return {seconds, static_cast<int64_t>(std::clamp(seconds / kSecondsPerTask, 1.0, 1e9))};
}

}  // namespace tilerun::runtime
