#include "targets/cpu/step_chooser.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

#include "base/arithmetic.h"
#include "base/log.h"
#include "compiler/eval/evaluator.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/cost.h"
#include "compiler/ir/serialize.h"
#include "compiler/ir/threshold.h"
#include "compiler/loops/lower.h"
#include "targets/cpu/engines.h"
#include "targets/cpu/products/fused_product.h"

namespace tilerun::cpu {
namespace {

using ir::Opcode;
using memory::Step;
using Kind = Step::Kind;

// What a kernel in a loop is tuned for, so that loops of any length share their kernels.
constexpr double kTypicalTrips = 100;
// Among larger kernels, one that touches so little is not worth a function of its own.
constexpr ir::Threshold<double> kMaxEvaluatedBytes(256);

// In cycles. A join waits for its shuffles, and so do the users of its parts.
constexpr double kCyclesPerJoin = 10;
constexpr double kCyclesPerJoinedPart = 1;
constexpr double kScalarOpsPerCycle = 3;
// A kernel has more points than its result if it folds, as the product of two joins does.
constexpr int64_t kLeastScalarPoints = 9;

bool Joins(const ir::Op& op) {
  return op.opcode == Opcode::kConcatenate || op.opcode == Opcode::kPad ||
         op.opcode == Opcode::kDynamicUpdateSlice || op.opcode == Opcode::kScatter;
}

// A loop that assembles tiny arrays from parts, as an ODE's or a filter's does, waits for each
// result. In lanes, it would also wait for shuffles, and each element for the slowest. In scalars
// it has more instructions. This gives the size up to which arrays gain most from scalars, or 0.
int64_t ScalarPointsOf(const ir::Block& body, const CpuMachine& machine) {
  std::vector<double> gains(machine.vectors.registers + 1);  // By size.
  ir::Walk(body, [&](const ir::Op& op) {
    if (op.results.empty() || op.shape().element_count() >= std::ssize(gains)) return;
    const int64_t size = op.shape().element_count();
    if (Joins(op)) {
      gains[size] +=
          kCyclesPerJoin + kCyclesPerJoinedPart * static_cast<double>(op.operands.size());
    } else if (const std::optional<loops::ScalarOp> scalar = loops::ScalarOp::From(op);
               scalar && scalar->Cost() <= vectorizer::DearestScalarOp()) {
      const int64_t vectors = CeilDiv(op.shape().byte_size(), int64_t{machine.vectors.bytes});
      gains[size] -= static_cast<double>(size - vectors) / kScalarOpsPerCycle;
    }
  });
  std::partial_sum(gains.begin(), gains.end(), gains.begin());
  const auto best = std::ranges::max_element(gains);
  return *best > 0 ? std::max(best - gains.begin(), kLeastScalarPoints) : 0;
}

// The evaluator takes a fifth of a microsecond for an op. This many add little to a run.
double SpareEvaluatedOps(const ir::Block& main) {
  const ir::Cost cost = CostOf(main);
  if (cost.has_unbounded_loop) return std::numeric_limits<double>::infinity();
  const double microseconds = cost.bytes_accessed / 50'000 + cost.flops / 50'000;
  return 8 + microseconds / 4;
}

}  // namespace

StepChooser::StepChooser(const ir::Block& main, config::Engine engine, const CpuMachine& machine)
    : engine_(engine), machine_(machine), spare_evaluated_ops_(SpareEvaluatedOps(main)) {}

int64_t StepChooser::ScalarPointsIn(const ir::Op* loop) {
  if (loop == nullptr || loop->attributes.Find(ir::Attr::kBlockCount) != nullptr) return 0;
  const auto [entry, is_new] = scalar_points_.try_emplace(loop);
  if (is_new) entry->second = ScalarPointsOf(loop->regions[1], machine_);
  return entry->second;
}

Step StepChooser::Choose(const ir::Op& op, const ir::Op* loop) {
  if (op.opcode == Opcode::kWhile) return {Kind::kWhile, &op};
  if (op.opcode == Opcode::kCase) return {Kind::kCase, &op};
  if (ir::IsCollective(op.opcode)) return {Kind::kCollective, &op};
  if (op.opcode != Opcode::kFusion) {
    const bool library = engine_ == config::EVALUATOR ? !eval::CanEvaluate(op) : IsLibraryCall(op);
    return {library ? Kind::kLibrary : Kind::kEvaluate, &op};
  }

  const ir::Op* const epilogue = library::EpilogueOf(op);
  if (epilogue == nullptr && library::CoreOf(op) != nullptr) return {Kind::kLibrary, &op};
  const vectorizer::Sums sums =
      epilogue != nullptr
          ? vectorizer::Sums{library::SumsOperand(*epilogue), op.Int(ir::Attr::kBlockCount)}
          : vectorizer::Sums();
  const ir::Op& fusion = epilogue != nullptr ? *epilogue : op;
  const ir::Block& region = fusion.regions[0];
  const bool in_loop = loop != nullptr;
  const int64_t scalar_points = ScalarPointsIn(loop);
  const bool fills = region.results.size() == 1 && ir::SplatOf(region.results[0]) != nullptr;
  if (fills && !in_loop) return {Kind::kMemset, &op};
  if (engine_ == config::AUTO && !in_loop && epilogue == nullptr &&
      !loops::MustBeRoot(*region.ops.back()) && CostOf(op).bytes_accessed <= kMaxEvaluatedBytes &&
      IsTiny(region) && spare_evaluated_ops_ > 0) {
    spare_evaluated_ops_ -= static_cast<double>(region.ops.size());
    return {Kind::kEvaluate, &op};
  }
  std::shared_ptr<const vectorizer::Routine>& shared = routines_[{
      ir::ToProto(region).SerializeAsString(), in_loop, scalar_points, sums.operand, sums.parts}];
  if (shared == nullptr) {
    const vectorizer::Usage usage = {.repeats = in_loop ? kTypicalTrips : 1,
                                     .scalar_points = scalar_points};
    shared = std::make_shared<vectorizer::Routine>(fusion, machine_, usage, sums);
    if (ShouldLog(LogLevel::kDebug)) {
      Log(LogLevel::kDebug, "op %d, %s to %s: %s", op.id, Name(region.ops.back()->opcode),
          op.shape().ToString(), shared->Describe());
    }
  }
  return {.kind = fills ? Kind::kMemset : Kind::kKernel, .op = &op, .dispatch = shared};
}

}  // namespace tilerun::cpu
