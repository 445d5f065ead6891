#include "targets/cpu/step_chooser.h"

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

}  // namespace

// A loop that assembles tiny arrays from parts, as an ODE's or a filter's does, waits for each
// result. In lanes, it would also wait for shuffles, and each element for the slowest.
StepChooser::Place StepChooser::PlaceInside(const ir::Op* loop) {
  if (loop == nullptr) return Place::kOutsideLoops;
  if (loop->attributes.Find(ir::Attr::kBlockCount) != nullptr) return Place::kLoop;
  if (const auto known = places_.find(loop); known != places_.end()) return known->second;
  constexpr int64_t kMaxElements = 8;
  bool assembles = false;
  ir::Walk(loop->regions[1], [&](const ir::Op& op) {
    const bool joins = op.opcode == Opcode::kConcatenate || op.opcode == Opcode::kPad ||
                       op.opcode == Opcode::kDynamicUpdateSlice || op.opcode == Opcode::kScatter;
    assembles = assembles || (joins && op.shape().element_count() <= kMaxElements);
  });
  return places_[loop] = assembles ? Place::kLoopOfScalars : Place::kLoop;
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
  const Place place = PlaceInside(loop);
  const bool in_loop = place != Place::kOutsideLoops;
  const bool fills = region.results.size() == 1 && ir::SplatOf(region.results[0]) != nullptr;
  if (fills && !in_loop) return {Kind::kMemset, &op};
  if (engine_ == config::AUTO && !in_loop && epilogue == nullptr &&
      !loops::MustBeRoot(*region.ops.back()) && CostOf(op).bytes_accessed <= kMaxEvaluatedBytes &&
      IsTiny(region)) {
    return {Kind::kEvaluate, &op};
  }
  std::shared_ptr<const vectorizer::Routine>& shared =
      routines_[{ir::ToProto(region).SerializeAsString(), place, sums.operand, sums.parts}];
  if (shared == nullptr) {
    const vectorizer::Usage usage = {.repeats = in_loop ? kTypicalTrips : 1,
                                     .among_scalars = place == Place::kLoopOfScalars};
    shared = std::make_shared<vectorizer::Routine>(fusion, machine_, usage, sums);
    if (ShouldLog(LogLevel::kDebug)) {
      Log(LogLevel::kDebug, "op %d, %s to %s: %s", op.id, Name(region.ops.back()->opcode),
          op.shape().ToString(), shared->Describe());
    }
  }
  return {.kind = fills ? Kind::kMemset : Kind::kKernel, .op = &op, .dispatch = shared};
}

}  // namespace tilerun::cpu
