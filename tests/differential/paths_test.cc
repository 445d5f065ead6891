// Shows that small random programs take the paths of large ones once the thresholds are scaled.

#include <gtest/gtest.h>

#include <map>
#include <set>
#include <string>

#include "compiler/ir/printer.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/threshold.h"
#include "compiler/memory/make_plan.h"
#include "compiler/memory/order.h"
#include "compiler/passes/passes.h"
#include "config/options.h"
#include "targets/cpu/blocks/task_memory.h"
#include "targets/cpu/codegen/loop_plan.h"
#include "targets/cpu/passes/passes.h"
#include "targets/cpu/pipeline.h"
#include "targets/cpu/products/fused_product.h"
#include "targets/cpu/step_chooser.h"
#include "tests/differential/random_program.h"
#include "tests/status_matchers.h"

namespace tilerun::test {
namespace {

using Paths = std::set<std::string>;

constexpr uint64_t kSeedCount = 120;
constexpr CpuMachine kMachine = {.vectors = {.bytes = 32}, .has_fma = true};

// Those of the passes that leave nothing by which to know them in the end.
void AddPathsOfPasses(ir::Block main, Paths& paths) {
  const auto changes = [&](void (*pass)(ir::Block&)) {
    const std::string before = ir::Print(main, "");
    pass(main);
    ir::RemoveDeadOps(main);
    return ir::Print(main, "") != before;
  };
  for (const auto pass : {cpu::UnifyContractionTypes, passes::SimplifyControlFlow,
                          passes::HoistInvariants, passes::CountTrips}) {
    changes(pass);
  }
  if (changes(passes::GuardUpdates)) paths.insert("guarded update");
  if (changes(passes::BranchOnSelects)) paths.insert("branch on a select");
  if (changes([](ir::Block& block) { cpu::PackLoopWeights(block, kMachine); }))
    paths.insert("packed weights");
  if (changes(cpu::SplitScatters)) paths.insert("split scatter");
  if (changes(cpu::ExpandLongDots)) paths.insert("long dot");
  if (changes(cpu::SplitReductions)) paths.insert("split reduction");
  if (changes(cpu::SplitConcatenations)) paths.insert("split concatenation");
  changes(memory::OrderReadsBeforeUpdates);
  changes([](ir::Block& block) { cpu::Fuse(block, kMachine); });
  if (changes(cpu::AlternateCarries)) paths.insert("alternating carries");
}

void AddPathsOfStep(const memory::Step& step, const memory::Plan& plan, Paths& paths) {
  if (step.kind == memory::Step::Kind::kLibrary && step.op->opcode == ir::Opcode::kDotGeneral &&
      !IsComplex(step.op->shape().type)) {
    paths.insert("library product");
  }
  if (step.op != nullptr && library::CoreOf(*step.op) != nullptr) {
    paths.insert(library::EpilogueOf(*step.op) != nullptr ? "epilogue" : "operand in place");
  }
  if (cpu::TaskMemory::Of(step, plan.buffers)) paths.insert("blocks of scores");
  if (step.kind == memory::Step::Kind::kWhile) {
    for (const memory::Step* callee : codegen::LoopPlan(step, plan.buffers).callees) {
      if (callee->dispatch != nullptr) paths.insert("kernel called by a loop");
    }
  }
  const vectorizer::Routine* routine = vectorizer::RoutineOf(step);
  if (routine == nullptr) return;
  if (routine->task_count > 1) paths.insert("several tasks");
  if (routine->stages[0].kernel.owner_count > 1) paths.insert("rows with owners");
  if (routine->stages.size() == 1) return;
  paths.insert("blocks of rows");
  for (const Shape& buffer : routine->buffers) {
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
  EXPECT_OK(compiler::RunPasses(cpu::Passes(config::WithDefaults(options), kMachine), module.main));
  ir::NumberOps(module.main);
  cpu::StepChooser chooser(module.main, config::JIT, kMachine);
  const memory::Plan plan = memory::MakePlan(module.main, module.donations, chooser);
  for (const memory::Step& outer : plan.steps)
    memory::Walk(outer, [&](const memory::Step& step) { AddPathsOfStep(step, plan, paths); });
  for (const memory::Buffer& buffer : plan.buffers) {
    if (buffer.lodged_in >= 0) paths.insert("temporary in a result");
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
       {"alternating carries", "blocks of complex rows", "blocks of rows", "blocks of scores",
        "branch on a select", "epilogue", "guarded update", "operand in place",
        "kernel called by a loop", "library product", "long dot", "packed weights", "several tasks",
        "split concatenation", "split reduction", "split scatter", "rows with owners",
        "temporary in a result"}) {
    EXPECT_GE(gained[path], 3) << path;
  }
}

}  // namespace
}  // namespace tilerun::test
