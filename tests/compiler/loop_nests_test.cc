// The choices by which a fusion becomes loops.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "compiler/kernel/printer.h"
#include "compiler/pipeline.h"
#include "compiler/plan/make_plan.h"
#include "tests/compiler/stages.h"
#include "tests/status_matchers.h"

namespace tilerun::test {
namespace {

using enum ir::Opcode;
using testing::HasSubstr;

// The loop nests of all the program's kernels, for a machine with 16 vectors of 32 bytes.
std::string LoopNests(std::string_view text) {
  ir::Block main = Parsed(text);
  EXPECT_OK(compiler::Optimize(main, Jit()));
  ir::NumberOps(main);
  const std::vector<ir::Donation> donations(main.arguments.size());
  std::string nests;
  for (const plan::Step& outer : plan::MakePlan(main, donations, config::JIT, {32, 16}).steps) {
    plan::Walk(outer, [&](const plan::Step& step) {
      if (step.routine != nullptr) nests += kernel::Print(*step.routine);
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

TEST(LoopNestsTest, ThreadsShareAWideScatterByStrips) {
  const std::string nests = LoopNests(R"(
    func.func @main(%sums: tensor<59x64xi32>, %segments: tensor<4096x1xi32>, %rows: tensor<4096x64xi32>) {
      %0 = "stablehlo.scatter"(%sums, %segments, %rows) )" +
                                      Combiner("add", "i32") + R"( {
          update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0],
          index_vector_dim = 1} : tensor<59x64xi32>
      func.return %0
    })");
  EXPECT_THAT(nests, testing::ContainsRegex("for i[0-9] < 4, in steps"));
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

}  // namespace
}  // namespace tilerun::test
