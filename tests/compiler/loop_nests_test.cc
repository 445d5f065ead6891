// The choices by which a fusion becomes loops.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/substitute.h"
#include "targets/cpu/codegen/loop_plan.h"
#include "targets/cpu/loop_tasks.h"
#include "targets/cpu/pipeline.h"
#include "targets/cpu/vectorizer/printer.h"
#include "tests/compiler/stages.h"
#include "tests/status_matchers.h"

namespace tilerun::test {
namespace {

using enum ir::Opcode;
using testing::HasSubstr;

// The loop nests of all the program's kernels.
std::string LoopNests(std::string_view text, const CpuMachine& machine = kMachine) {
  ir::Block main = Parsed(text);
  EXPECT_OK(compiler::RunPasses(cpu::Passes(Jit(), machine), main));
  std::string nests;
  for (const memory::Step& outer : PlanOf(main, machine).steps) {
    memory::Walk(outer, [&](const memory::Step& step) {
      if (step.dispatch != nullptr) nests += vectorizer::Print(*vectorizer::RoutineOf(step));
    });
  }
  return nests;
}

TEST(LoopNestsTest, ANodeRunsInTheOutermostLoopThatItCan) {
  const std::string nests = LoopNests(R"(
    func.func @main(%x: tensor<4x4096xf32>, %row: tensor<4xf32>) {
      %spread = stablehlo.broadcast_in_dim %row {broadcast_dimensions = [0]} : tensor<4x4096xf32>
      %0 = stablehlo.add %x, %spread : tensor<4x4096xf32>
      func.return %0
    })");
  EXPECT_THAT(nests,
              testing::ContainsRegex(
                  "for i0 < 4[^\n]*\n *v[0-9]+: f32 = b.\\[i0\\]\n *for i1 < 4096, [0-9]+ lanes"));
}

TEST(LoopNestsTest, WiderVectorsGetMoreLanes) {
  const auto lanes_for = [](VectorUnit vectors) {
    const std::string nests = LoopNests(R"(
      func.func @main(%x: tensor<65536xf32>) {
        %0 = stablehlo.tanh %x : tensor<65536xf32>
        func.return %0
      })",
                                        {vectors});
    return std::stoi(nests.substr(nests.find("< 65536, ") + 9));
  };
  EXPECT_GT(lanes_for({.bytes = 64, .registers = 32}), lanes_for({.bytes = 16}));
}

TEST(LoopNestsTest, ThreadsShareAWideScatterByItsRows) {
  const std::string nests = LoopNests(R"(
    func.func @main(%sums: tensor<590x64xi32>, %segments: tensor<4096x1xi32>, %rows: tensor<4096x64xi32>) {
      %0 = "stablehlo.scatter"(%sums, %segments, %rows) )" +
                                      Combiner("add", "i32") + R"( {
          update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0],
          index_vector_dim = 1} : tensor<590x64xi32>
      func.return %0
    })");
  EXPECT_THAT(nests, HasSubstr("steps: 32,"));
  EXPECT_THAT(nests, testing::ContainsRegex("for i[0-9] < 4096, sifted"));
}

TEST(LoopNestsTest, ALoopThatAssemblesTinyArraysKeepsThemInScalars) {
  const auto nests_with = [](const std::string& turn) {
    return LoopNests(Loop(99, "tensor<8xf32>", "tensor<8xf32>",
                          turn + "%next = stablehlo.multiply %turned, %w : tensor<8xf32>"));
  };
  EXPECT_THAT(nests_with("%turned = stablehlo.add %x, %w : tensor<8xf32>"), HasSubstr("lanes"));
  EXPECT_THAT(nests_with(R"(
      %head = stablehlo.slice %x {start_indices = [0], limit_indices = [1], strides = [1]} : tensor<1xf32>
      %tail = stablehlo.slice %x {start_indices = [1], limit_indices = [8], strides = [1]} : tensor<7xf32>
      %turned = stablehlo.concatenate %tail, %head {dimension = 0} : tensor<8xf32>)"),
              testing::Not(HasSubstr("lanes")));
}

TEST(LoopNestsTest, ScalarsAreChosenByTheirCost) {
  const auto nests_with = [](int more_ops) {
    std::string body = R"(
      %head = stablehlo.slice %x {start_indices = [0], limit_indices = [1], strides = [1]} : tensor<1xf32>
      %tail = stablehlo.slice %x {start_indices = [1], limit_indices = [12], strides = [1]} : tensor<11xf32>
      %v0 = stablehlo.concatenate %tail, %head {dimension = 0} : tensor<12xf32>)";
    for (int i = 0; i < more_ops; ++i)
      absl::SubstituteAndAppend(&body, " %v$1 = stablehlo.add %v$0, %x : tensor<12xf32>", i, i + 1);
    absl::SubstituteAndAppend(&body, " %next = stablehlo.negate %v$0 : tensor<12xf32>", more_ops);
    return LoopNests(Loop(99, "tensor<12xf32>", "tensor<12xf32>", body));
  };
  EXPECT_THAT(nests_with(1), testing::Not(HasSubstr("lanes")));
  EXPECT_THAT(nests_with(10), HasSubstr("lanes"));
}

TEST(LoopNestsTest, AChainOfLatenciesRunsInSeveralVectorsAtOnce) {
  const std::string nests = LoopNests(R"(
    func.func @main(%x: tensor<65536xf32>) {
      %0 = stablehlo.tanh %x : tensor<65536xf32>
      %1 = stablehlo.exponential %0 : tensor<65536xf32>
      func.return %1
    })");
  EXPECT_GE(std::stoi(nests.substr(nests.find("< 65536, ") + 9)), 32);
}

TEST(LoopNestsTest, ComplexNumbersTakeLanesInTheOrderThatIsCheapToShuffle) {
  EXPECT_THAT(LoopNests(R"(
    func.func @main(%z: tensor<4096xcomplex<f64>>) {
      %0 = stablehlo.multiply %z, %z : tensor<4096xcomplex<f64>>
      func.return %0
    })"),
              HasSubstr("lanes, paired"));
}

// A loop of that many kernels, each of which reads its array backwards.
ir::Block MirroringLoop(int kernels, const std::string& type) {
  std::string body = "%v0 = stablehlo.tanh %x : " + type;
  for (int i = 0; i < kernels; ++i) {
    absl::SubstituteAndAppend(&body, R"(
      %kept$0 = stablehlo.optimization_barrier %v$0 : $2
      %mirrored$0 = stablehlo.reverse %kept$0 {dimensions = [0]} : $2
      %v$1 = stablehlo.subtract %mirrored$0, %x : $2)",
                              i, i + 1, type);
  }
  absl::SubstituteAndAppend(&body, " %next = stablehlo.negate %v$0 : $1", kernels, type);
  ir::Block main = Parsed(Loop(99, type, type, body));
  EXPECT_OK(compiler::RunPasses(cpu::Passes(Jit(), kMachine), main));
  return main;
}

const memory::Step& LoopOf(const memory::Plan& plan) {
  return *std::ranges::find(plan.steps, memory::Step::Kind::kWhile, &memory::Step::kind);
}

TEST(LoopPlanTest, ALongLoopCallsItsKernels) {
  const auto outlined = [](int kernels) {
    const ir::Block main = MirroringLoop(kernels, "tensor<1024xf32>");
    const memory::Plan plan = PlanOf(main);
    return codegen::LoopPlan(LoopOf(plan), plan.buffers).outlined.size();
  };
  EXPECT_EQ(outlined(10), 0);
  EXPECT_GE(outlined(400), 400);
}

TEST(TaskCountsTest, AKernelAmongSerialOnesMustRepayMovingItsArrays) {
  const ir::Block main = MirroringLoop(10, "tensor<8192xf64>");
  const memory::Plan plan = PlanOf(main);
  const cpu::TaskCounts counts = cpu::TaskCountsIn(LoopOf(plan), plan.buffers, kMachine);
  ASSERT_THAT(counts, testing::Not(testing::IsEmpty()));
  for (const auto& [step, count] : counts)
    EXPECT_LT(count, vectorizer::RoutineOf(*step)->task_count);
}

}  // namespace
}  // namespace tilerun::test
