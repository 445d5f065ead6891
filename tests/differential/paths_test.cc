// Shows that small random programs take the paths of large ones once the thresholds are scaled.

#include <gtest/gtest.h>

#include <map>
#include <set>
#include <string>

#include "compiler/codegen/backend.h"
#include "compiler/codegen/loop_plan.h"
#include "compiler/ir/printer.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/threshold.h"
#include "compiler/passes/passes.h"
#include "compiler/pipeline.h"
#include "compiler/plan/make_plan.h"
#include "config/options.h"
#include "tests/differential/random_program.h"
#include "tests/status_matchers.h"

namespace tilerun::test {
namespace {

using Paths = std::set<std::string>;

constexpr uint64_t kSeedCount = 120;

// Those of the passes that leave nothing by which to know them in the end.
void AddPathsOfPasses(ir::Block main, Paths& paths) {
  const auto changes = [&](void (*pass)(ir::Block&)) {
    const std::string before = ir::Print(main, "");
    pass(main);
    ir::RemoveDeadOps(main);
    return ir::Print(main, "") != before;
  };
  for (const auto pass : {passes::UnifyContractionTypes, passes::SimplifyControlFlow,
                          passes::HoistInvariants, passes::CountTrips}) {
    changes(pass);
  }
  if (changes(passes::PackLoopWeights)) paths.insert("packed weights");
  if (changes(passes::ExpandLongDots)) paths.insert("long dot");
  if (changes(passes::SplitReductions)) paths.insert("split reduction");
  if (changes(passes::SplitConcatenations)) paths.insert("split concatenation");
  changes(passes::Schedule);
  changes(passes::Fuse);
  if (changes(passes::AlternateCarries)) paths.insert("alternating carries");
}

void AddPathsOfStep(const plan::Step& step, const plan::Plan& plan, Paths& paths) {
  if (step.kind == plan::Step::Kind::kLibrary && step.op->opcode == ir::Opcode::kDotGeneral &&
      !IsComplex(step.op->shape().type)) {
    paths.insert("library product");
  }
  if (step.kind == plan::Step::Kind::kWhile) {
    for (const plan::Step* callee : codegen::LoopPlan(step, plan.buffers).callees) {
      if (callee->routine != nullptr) paths.insert("kernel called by a loop");
    }
  }
  if (step.routine == nullptr) return;
  if (step.routine->task_count > 1) paths.insert("several tasks");
  if (step.routine->stages.size() == 1) return;
  paths.insert("blocks of rows");
  for (const Shape& buffer : step.routine->buffers) {
    if (IsComplex(buffer.type)) paths.insert("blocks of complex rows");
  }
}

Paths PathsOf(uint64_t seed, int divisor) {
  const ir::ScaledThresholds scaled(divisor);
  ir::Module module = RandomProgram(seed, Sizes::kSmall).module;
  Paths paths;
  AddPathsOfPasses(ir::CloneBlock(module.main), paths);

  config::Options options;
  options.set_engine(config::JIT);
  EXPECT_OK(compiler::Optimize(module.main, config::WithDefaults(options)));
  ir::NumberOps(module.main);
  const plan::Plan plan =
      plan::MakePlan(module.main, module.donations, config::JIT, codegen::HostVectorUnit());
  for (const plan::Step& outer : plan.steps)
    plan::Walk(outer, [&](const plan::Step& step) { AddPathsOfStep(step, plan, paths); });
  for (const plan::Buffer& buffer : plan.buffers) {
    if (buffer.host >= 0) paths.insert("temporary in a result");
  }
  return paths;
}

TEST(PathsTest, ScaledThresholdsSendSmallProgramsDownThePathsOfLargeOnes) {
  std::map<std::string, int> gained;  // How many programs take a path only when scaled.
  for (uint64_t seed = 0; seed < kSeedCount; ++seed) {
    const Paths usual = PathsOf(seed, 1);
    for (const std::string& path : PathsOf(seed, ThresholdDivisor(seed))) {
      if (!usual.contains(path)) ++gained[path];
    }
  }
  for (const char* path :
       {"alternating carries", "blocks of complex rows", "blocks of rows",
        "kernel called by a loop", "library product", "long dot", "packed weights", "several tasks",
        "split concatenation", "split reduction", "temporary in a result"}) {
    EXPECT_GE(gained[path], 3) << path;
  }
}

}  // namespace
}  // namespace tilerun::test
