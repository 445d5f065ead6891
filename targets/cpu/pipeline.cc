#include "targets/cpu/pipeline.h"

#include "compiler/memory/order.h"
#include "compiler/passes/passes.h"
#include "targets/cpu/engines.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

// What a loop may hold so as not to compute it on each trip. More would not stay in a cache.
constexpr int64_t kHoistedBytes = 32 << 20;

using ir::Block;

// Generated code sums in an order that depends on the kernel, so a copy might have other bits.
void Recompute(Block& main, const config::Options& options) {
  memory::Recompute(main, options, [](const ir::Op& product) { return !IsGenerated(product); });
}

}  // namespace

std::vector<compiler::Pass> Passes(const config::Options& options, const CpuMachine& machine,
                                   bool counts_trips) {
  const config::Engine engine = options.engine();
  const auto folding = [=](const Block&) { return engine == config::AUTO; };
  const auto optimizing = [=](const Block&) { return engine != config::EVALUATOR; };
  const auto generating = [=](const Block& main) {
    return engine == config::JIT || (engine == config::AUTO && !IsTiny(main));
  };
  const auto generating_fma = [=](const Block& main) {
    return machine.has_fma && generating(main);
  };
  const auto reshaping_loops = [=](const Block& main) { return !counts_trips && generating(main); };
  const auto fast_math = [&](const Block&) { return options.fast_math(); };
  const auto saving_memory = [&](const Block&) { return memory::IsAskedFor(options); };
  const auto with = [](auto pass, const auto& more) {
    return [pass, &more](Block& main) { pass(main, more); };
  };
  return {
      {"extract-sort-keys", passes::ExtractSortKeys},
      {"unify-contraction-types", UnifyContractionTypes},
      {"expand-arg-extrema", ExpandArgExtrema, generating},
      {"simplify", passes::Simplify},
      {"fold-constants", passes::FoldConstants, folding},
      {"remove-dead-carries", passes::RemoveDeadCarries, reshaping_loops},
      {"simplify-control-flow", passes::SimplifyControlFlow},
      {"count-trips", passes::CountTrips},
      {"split-batches", with(SplitBatches, machine), reshaping_loops},
      {"guard-updates", passes::GuardUpdates, optimizing},
      {"slice-known-indices", passes::SliceKnownIndices, generating},
      {"find-scans", passes::FindScans},
      {"expand-select-and-scatter", passes::ExpandSelectAndScatter},
      {"widen-sums", passes::WidenSums},
      {"relax-arithmetic", passes::RelaxArithmetic, fast_math},
      {"split-scatters", SplitScatters, generating},
      {"split-scans", SplitScans, generating},
      {"expand-complex", ExpandComplex, generating},
      {"expand-row-scatters", ExpandRowScatters, generating},
      {"select-tiny-updates", with(SelectTinyUpdates, machine), generating},
      {"simplify", passes::Simplify},
      {"merge-duplicates", passes::MergeDuplicates},
      {"hoist-invariants",
       [](ir::Block& main) { passes::HoistCostlyInvariants(main, kHoistedBytes); }},
      {"fold-constants", passes::FoldConstants, folding},
      {"simplify-control-flow", passes::SimplifyControlFlow},
      {"branch-on-selects", passes::BranchOnSelects, optimizing},
      {"count-trips", passes::CountTrips},
      {"reduce-after-loops", passes::ReduceAfterLoops},
      {"combine-collectives", with(passes::CombineCollectives, options)},
      {"put-batches-last", with(PutBatchesLast, machine), generating},
      {"flatten-loop-indices", FlattenLoopIndices, generating},
      {"pack-loop-weights", with(PackLoopWeights, machine), generating},
      {"fuse-multiply-adds", FuseMultiplyAdds, generating_fma},
      {"narrow-barriers", NarrowBarriers},
      {"reorder", with(memory::Reorder, options), saving_memory},
      {"recompute", with(Recompute, options), saving_memory},
      {"block-scores", with(BlockScores, machine), generating},
      {"band-convolutions", with(BandConvolutions, machine), generating},
      {"stream-weights", with(StreamWeights, machine), optimizing},
      {"block-operands", with(BlockOperands, machine), generating},
      {"pack-edges", PackEdges, HasPackedEdge},
      {"expand-long-dots", ExpandLongDots, generating},
      {"split-reductions", SplitReductions, generating},
      {"split-concatenations", SplitConcatenations, generating},
      {"fold-transposes", FoldTransposes, generating},
      {"fuse-operands", FuseOperands, generating},
      {"order-reads", memory::OrderReadsBeforeUpdates},
      {"pin-values", PinValues, saving_memory},
      // Again, for a program that has stopped being tiny: in lanes, a later NaN could win.
      {"expand-arg-extrema", ExpandArgExtrema, generating},
      {"fuse", with(Fuse, machine), generating},
      {"share-kernels", ShareKernels, generating},
      {"alternate-carries", AlternateCarries, generating},
      {"fuse-rows", with(FuseRows, machine), generating},
      {"fuse-epilogues", with(FuseEpilogues, machine), generating},
      {"remove-barriers", passes::RemoveBarriers},
      {"order-reads", memory::OrderReadsBeforeUpdates, generating},
  };
}

}  // namespace tilerun::cpu
