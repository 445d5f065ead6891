#include "compiler/pipeline.h"

#include <span>
#include <variant>

#include "absl/strings/str_format.h"
#include "compiler/codegen/backend.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/verifier.h"
#include "compiler/passes/passes.h"
#include "compiler/plan/engines.h"
#include "compiler/schedule/schedule.h"

namespace tilerun::compiler {
namespace {

enum class When : uint8_t {
  kAlways,
  kFolding,        // Unless an engine is forced.
  kGenerating,     // Unless the evaluator runs everything.
  kGeneratingFma,  // And the host has the instruction.
  kFastMath,
  kSavingMemory,  // With a scheduler, or with recomputation.
};

using PlainPass = void (*)(ir::Block&);
using PassWithOptions = void (*)(ir::Block&, const config::Options&);

struct Pass {
  std::string_view name;
  std::variant<PlainPass, PassWithOptions> run;
  When when = When::kAlways;
};

constexpr Pass kPasses[] = {
    {"extract-sort-keys", passes::ExtractSortKeys},
    {"unify-contraction-types", passes::UnifyContractionTypes},
    {"expand-arg-extrema", passes::ExpandArgExtrema, When::kGenerating},
    {"simplify", passes::Simplify},
    {"fold-constants", passes::FoldConstants, When::kFolding},
    {"simplify-control-flow", passes::SimplifyControlFlow},
    {"find-scans", passes::FindScans},
    {"expand-select-and-scatter", passes::ExpandSelectAndScatter},
    {"widen-sums", passes::WidenSums},
    {"relax-arithmetic", passes::RelaxArithmetic, When::kFastMath},
    {"expand-complex", passes::ExpandComplex, When::kGenerating},
    {"expand-row-scatters", passes::ExpandRowScatters, When::kGenerating},
    {"simplify", passes::Simplify},
    {"merge-duplicates", passes::MergeDuplicates},
    {"hoist-invariants", passes::HoistInvariants},
    {"fold-constants", passes::FoldConstants, When::kFolding},
    {"simplify-control-flow", passes::SimplifyControlFlow},
    {"count-trips", passes::CountTrips},
    {"combine-collectives", passes::CombineCollectives},
    {"pack-loop-weights", passes::PackLoopWeights, When::kGenerating},
    {"fuse-multiply-adds", passes::FuseMultiplyAdds, When::kGeneratingFma},
    {"narrow-barriers", passes::NarrowBarriers},
    {"reorder", schedule::Reorder, When::kSavingMemory},
    {"recompute", schedule::Recompute, When::kSavingMemory},
    {"expand-long-dots", passes::ExpandLongDots, When::kGenerating},
    {"split-reductions", passes::SplitReductions, When::kGenerating},
    {"split-concatenations", passes::SplitConcatenations, When::kGenerating},
    {"fold-transposes", passes::FoldTransposes, When::kGenerating},
    {"schedule", passes::Schedule},
    {"pin-values", schedule::PinValues, When::kSavingMemory},
    {"fuse", passes::Fuse, When::kGenerating},
    {"share-kernels", passes::ShareKernels, When::kGenerating},
    {"alternate-carries", passes::AlternateCarries, When::kGenerating},
    {"fuse-rows", passes::FuseRows, When::kGenerating},
    {"remove-barriers", passes::RemoveBarriers},
    {"schedule", passes::Schedule, When::kGenerating},
};

// None of these depends on the engine or on the host.
constexpr Pass kPlanningPasses[] = {
    {"extract-sort-keys", passes::ExtractSortKeys},
    {"simplify", passes::Simplify},
    {"fold-constants", passes::FoldConstants},
    {"simplify-control-flow", passes::SimplifyControlFlow},
    {"find-scans", passes::FindScans},
    {"expand-select-and-scatter", passes::ExpandSelectAndScatter},
    {"simplify", passes::Simplify},
    {"merge-duplicates", passes::MergeDuplicates},
    {"combine", schedule::Combine},
    {"hoist-invariants", passes::HoistInvariants},
    {"fold-constants", passes::FoldConstants},
    {"simplify-control-flow", passes::SimplifyControlFlow},
    {"count-trips", passes::CountTrips},
    {"combine-collectives", passes::CombineCollectives},
    {"remove-barriers", passes::RemoveBarriers},
    {"reorder", schedule::Reorder, When::kSavingMemory},
    {"recompute", schedule::RecomputeForPlanning, When::kSavingMemory},
};

bool Applies(When when, const config::Options& options, const ir::Block& main) {
  const config::Engine engine = options.engine();
  switch (when) {
    case When::kAlways:
      return true;
    case When::kFolding:
      return engine == config::AUTO;
    case When::kGenerating:
      return engine == config::JIT || (engine == config::AUTO && !plan::IsTiny(main));
    case When::kGeneratingFma:
      return codegen::HostHasFma() && Applies(When::kGenerating, options, main);
    case When::kFastMath:
      return options.fast_math();
    case When::kSavingMemory:
      return schedule::IsAskedFor(options);
  }
  TILERUN_UNREACHABLE("a pass has no condition");
}

absl::Status RunPasses(std::span<const Pass> passes, ir::Block& main,
                       const config::Options& options, Observer observe) {
  TILERUN_RETURN_IF_ERROR(observe("import", main));
  for (const Pass& pass : passes) {
    if (!Applies(pass.when, options, main)) continue;
    if (const auto* run = std::get_if<PlainPass>(&pass.run)) {
      (*run)(main);
    } else {
      std::get<PassWithOptions>(pass.run)(main, options);
    }
    ir::RemoveDeadOps(main);
    absl::Status status = ir::Verify(main);
    // A pass may widen an array that was just within the limit. Any other fault is ours.
    if (absl::IsResourceExhausted(status)) return status;
    if (!status.ok())
      TILERUN_UNREACHABLE(absl::StrFormat("after %s, %s", pass.name, status.message()));
    TILERUN_RETURN_IF_ERROR(observe(pass.name, main));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Optimize(ir::Block& main, const config::Options& options, Observer observe) {
  return RunPasses(kPasses, main, options, observe);
}

absl::Status OptimizeForPlanning(ir::Block& main, const config::Options& options,
                                 Observer observe) {
  return RunPasses(kPlanningPasses, main, options, observe);
}

std::vector<std::string_view> PassNames() {
  std::vector<std::string_view> names;
  for (const Pass& pass : kPasses) names.push_back(pass.name);
  for (const Pass& pass : kPlanningPasses) names.push_back(pass.name);
  return names;
}

}  // namespace tilerun::compiler
