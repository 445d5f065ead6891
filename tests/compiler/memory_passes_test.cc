// The passes that options turn on to lower the peak of memory.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <string_view>

#include "absl/strings/substitute.h"
#include "tests/compiler/stages.h"

namespace tilerun::test {
namespace {

using enum ir::Opcode;

// A sort stands for work that never fuses.
std::string Sorted(std::string_view result, std::string_view operand) {
  return absl::Substitute(
      "$0 = stablehlo.custom_call @tilerun.sort($1) {dimension = 0, key_count = 1} : "
      "tensor<65536xui32>\n",
      std::string(result), std::string(operand));
}

std::string Greatest(std::string_view result, std::string_view operand) {
  return absl::Substitute(R"($0 = "stablehlo.reduce"($1, %init) $2 {dimensions = [0]} : tensor<ui32>
      )",
                          std::string(result), std::string(operand), Combiner("maximum", "ui32"));
}

constexpr char kOpening[] =
    "func.func @main(%x: tensor<65536xui32>, %y: tensor<65536xui32>, %init: tensor<ui32>) {\n";

config::Options LookingAhead() {
  config::Options options = Jit();
  options.mutable_schedule()->set_scheduler(config::Schedule::LOOK_AHEAD);
  return options;
}

TEST(Reorder, ALargeArrayIsUsedUpBeforeTheNextIsMade) {
  const auto [before, after] =
      ChangeBy("reorder",
               kOpening + Sorted("%a", "%x") + Sorted("%b", "%y") + Greatest("%0", "%a") +
                   Greatest("%1", "%b") + "func.return %0, %1 }",
               LookingAhead());
  EXPECT_EQ(before.ops[1]->opcode, kSort);
  EXPECT_EQ(after.ops[1]->opcode, kReduce);
}

TEST(Recompute, ACheapArrayIsDroppedOverThePeak) {
  config::Options options = Jit();
  options.mutable_schedule()->set_recompute(true);
  const auto [before, after] =
      ChangeBy("recompute",
               kOpening + std::string("%cheap = stablehlo.not %x : tensor<65536xui32>\n") +
                   Sorted("%a", "%cheap") + Sorted("%b", "%a") + Greatest("%0", "%b") +
                   Greatest("%1", "%cheap") + "func.return %0, %1 }",
               options);
  EXPECT_EQ(Count(before, kNot), 1);
  EXPECT_EQ(Count(after, kNot), 2);
}

TEST(PinValues, AnOpThatFreesMemoryDoesNotMoveToItsUser) {
  config::Options options = Jit();
  options.mutable_schedule()->set_recompute(true);
  const auto [before, after] =
      ChangeBy("pin-values",
               kOpening + Sorted("%a", "%x") + Greatest("%small", "%a") + Sorted("%b", "%y") +
                   Greatest("%other", "%b") +
                   "%0 = stablehlo.add %small, %other : tensor<ui32> func.return %0 }",
               options);
  EXPECT_EQ(Count(before, kOptimizationBarrier), 0);
  EXPECT_EQ(First(after, kOptimizationBarrier).operands[0]->producer->opcode, kReduce);
}

}  // namespace
}  // namespace tilerun::test
