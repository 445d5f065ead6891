
#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/ir/builtins.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/cost.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/threshold.h"
#include "compiler/passes/free_ops.h"
#include "compiler/passes/passes.h"

namespace tilerun::passes {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;
using ir::Values;

// A hoisted value is alive for the whole loop, so it may outgrow its sources only this far.
constexpr ir::Threshold<int64_t> kMaxGrowthBytes(64 << 10);
constexpr int64_t kMaxCheapPartBytes = 4 << 10;
constexpr int64_t kLeastTripsForParts = 8;

// With fewer flops for each element, computing it again is as quick as reading it.
constexpr double kLeastFlopsToKeep = 8;

// A value of a loop's region that is the same on every trip.
struct Invariant {
  Value* outside = nullptr;  // The same value, before the loop.
  int64_t source_bytes = 0;  // Of the array that holds it, or that the loop makes it from.
  double flops = 0;          // What the loop spends on each of its elements.
};

// The loop may run no trips, so what moves must end and must not fail.
bool MayMove(const Op& op) {
  if (op.opcode == Opcode::kFusion) {
    return std::ranges::all_of(op.regions[0].ops,
                               [](const auto& inner) { return MayMove(*inner); });
  }
  return !ir::IsLoopOrCase(op.opcode) && op.opcode != Opcode::kUndefined &&
         (op.opcode != Opcode::kCustomCall || ir::IsMatrixRoutine(op)) &&
         op.opcode != Opcode::kOptimizationBarrier && op.opcode != Opcode::kRaggedAllToAll &&
         !ir::HasSideEffect(op);
}

// A copy of one part of a complex array spares a trip little, so it takes many to repay.
bool IsDearPart(const Op& op, const Op& loop) {
  return (op.opcode == Opcode::kReal || op.opcode == Opcode::kImag) &&
         op.shape().byte_size() > kMaxCheapPartBytes &&
         ir::TripCount(loop).value_or(0) < kLeastTripsForParts;
}

// The ops whose results are stored, however cheap they are: fusions, and what those read.
absl::flat_hash_set<const Op*> StoredOps(const ir::Block& region) {
  absl::flat_hash_set<const Op*> stored;
  for (const auto& op : region.ops) {
    if (op->opcode != Opcode::kFusion) continue;
    stored.insert(op.get());
    for (const Value* operand : op->operands) {
      const Op* producer = ir::BaseOf(operand)->producer;
      if (producer != nullptr && producer->opcode != Opcode::kConstant) stored.insert(producer);
    }
  }
  return stored;
}

void HoistFrom(ir::Block& region, Op& loop, ir::Builder& outside, int64_t& spare_bytes) {
  const absl::flat_hash_set<const Op*> stored = StoredOps(region);
  absl::flat_hash_map<const Value*, Invariant> invariants;
  for (size_t i = loop.results.size(); i < loop.operands.size(); ++i) {
    invariants[region.argument(i)] = {loop.operands[i], loop.operand_shape(i).byte_size()};
  }
  ir::RewriteBlock(region, [&](Op& op, ir::Builder&) -> ir::Replacement {
    Values operands;
    int64_t source_bytes = 0;
    double flops = 0;
    for (const Value* operand : op.operands) {
      const auto found = invariants.find(operand);
      if (found == invariants.end()) return {};
      operands.push_back(found->second.outside);
      source_bytes += found->second.source_bytes;
      flops = std::max(flops, found->second.flops);
    }
    if (!MayMove(op)) return {};
    int64_t bytes = 0;
    for (const auto& result : op.results) bytes += result->shape.byte_size();
    bool stays = (IsFreeWhenFused(op) || IsDearPart(op, loop)) && !stored.contains(&op);
    if (!stays && !stored.contains(&op) && bytes - source_bytes > kMaxGrowthBytes) {
      const ir::Cost cost = ir::CostOf(op);
      flops += (cost.flops + ir::kFlopsPerTranscendental * cost.transcendentals) /
               std::max(ir::Elements(op.results[0].get()), 1.0);
      stays = flops < kLeastFlopsToKeep || bytes > spare_bytes;
      if (!stays) spare_bytes -= bytes;
    }
    // Each side of the loop's edge gets its own, so that a later op, such as a sum, may still
    // leave. A copy that nothing uses is dead.
    if (stays) {
      const Op* copy = outside.Clone(op, std::move(operands));
      for (const auto& result : op.results)
        invariants[result.get()] = {copy->results[result->index].get(), source_bytes, flops};
      return {};
    }

    Values captures;
    Values results = ir::ResultsOf(*outside.Clone(op, std::move(operands)));
    if (IsFreeWhenFused(op)) {  // Or SimplifyControlFlow would bring it back in.
      results = ir::ResultsOf(
          *outside.Create(Opcode::kOptimizationBarrier, results, ir::ShapesOf(results)));
    }
    for (Value* hoisted : results) {
      loop.operands.push_back(hoisted);
      for (ir::Block& each : loop.regions) each.AddArgument(hoisted->shape);
      captures.push_back(region.arguments.back().get());
      invariants[captures.back()] = {hoisted, hoisted->shape.byte_size()};
    }
    return captures;
  });
}

}  // namespace

void HoistInvariants(ir::Block& main) { HoistCostlyInvariants(main, 0); }

void HoistCostlyInvariants(ir::Block& main, int64_t bytes_per_loop) {
  ir::RewriteAll(main, [&](Op& op, ir::Builder& b) -> ir::Replacement {
    if (op.opcode != Opcode::kWhile) return {};
    int64_t spare_bytes = bytes_per_loop;
    for (ir::Block& region : op.regions) HoistFrom(region, op, b, spare_bytes);
    return {};
  });
}

}  // namespace tilerun::passes
