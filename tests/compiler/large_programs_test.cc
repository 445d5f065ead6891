// Long chains of ops must cost the compiler neither its stack nor work that grows with their
// square, and huge shapes must not overflow its sums.

#include <gtest/gtest.h>

#include <cstdint>
#include <utility>

#include "compiler/compiler.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/verifier.h"
#include "compiler/passes/passes.h"
#include "config/options.pb.h"
#include "targets/cpu/passes/passes.h"
#include "targets/cpu/target.h"
#include "tests/status_matchers.h"

namespace tilerun::test {
namespace {

using ir::Opcode;
using ir::Value;
using enum ElementType;

constexpr int64_t kDeep = 50'000;  // More than a stack holds frames of a pass.

// The reshapes keep one such step from merging with the next.
Value* DropFour(ir::Builder& b, Value* x) {
  const int64_t rows = x->shape.dims[0] / 4;
  return b.Reshape(b.SliceInDim(b.Reshape(x, {rows, 4}), 0, 1, rows), {4 * rows - 4});
}

int64_t CountOps(const ir::Block& block) {
  int64_t count = 0;
  ir::Walk(block, [&](const ir::Op&) { ++count; });
  return count;
}

// Adds up the first element of what is left of an array after each step.
template <typename Step>
ir::Block SumOfHeads(int64_t steps, Step step) {
  ir::Block block;
  ir::Builder b(block);
  Value* rest = block.AddArgument({kF32, {4 * steps + 8}});
  Value* sum = block.AddArgument({kF32, {1}});
  for (int64_t i = 0; i < steps; ++i) {
    rest = step(b, rest);
    sum = b.Binary(Opcode::kAdd, sum, b.SliceInDim(rest, 0, 0, 1));
  }
  block.results = {sum};
  return block;
}

TEST(LargeProgramsTest, SlicesOfSlicesReadTheFirstArray) {
  ir::Block block = SumOfHeads(
      100, [](ir::Builder& b, Value* x) { return b.SliceInDim(x, 0, 1, x->shape.dims[0]); });
  passes::Simplify(block);
  ir::RemoveDeadOps(block);
  ASSERT_EQ(CountOps(block), 200);
  const ir::Op& last_head = *block.results[0]->producer->operands[1]->producer;
  EXPECT_EQ(last_head.operands[0], block.argument(0));
  EXPECT_EQ(last_head.Ints(ir::Attr::kStartIndices), Dims{100});
}

TEST(LargeProgramsTest, KernelsCopyOnlyTheEndOfAChainOfViews) {
  ir::Block block = SumOfHeads(4000, DropFour);
  const int64_t unfused = CountOps(block);
  cpu::Fuse(block, CpuMachine());
  ASSERT_OK(ir::Verify(block));
  EXPECT_LT(CountOps(block), 3 * unfused);
  for (const auto& op : block.ops) {
    if (op->opcode == Opcode::kFusion) {
      EXPECT_LT(CountOps(op->regions[0]), 1000);
    }
  }
}

TEST(LargeProgramsTest, ADeepChainOfViewsLeavesALoop) {
  const Shape four = {kF32, {4}};
  ir::Block main;
  const ir::Values operands = {main.AddArgument(four), main.AddArgument({kF32, {4 * kDeep + 4}})};
  ir::Op& loop = *ir::Builder(main).Create(Opcode::kWhile, operands, {{four}});
  main.results = {loop.result()};
  loop.regions.resize(2);
  for (ir::Block& region : loop.regions) {
    for (const Value* operand : operands) region.AddArgument(operand->shape);
  }
  loop.regions[0].results = {ir::Builder(loop.regions[0]).Splat({kPred, {}}, 0)};
  ir::Block& body = loop.regions[1];
  ir::Builder b(body);
  Value* rest = body.argument(1);
  for (int64_t i = 0; i < kDeep; ++i) rest = DropFour(b, rest);
  body.results = {b.Binary(Opcode::kAdd, body.argument(0), b.Unary(Opcode::kTanh, rest))};

  passes::HoistInvariants(main);
  ir::RemoveDeadOps(main);
  ASSERT_OK(ir::Verify(main));
  EXPECT_EQ(CountOps(body), 1);
}

TEST(LargeProgramsTest, ASortKeepsAVeryDeepComparator) {
  ir::Block main;
  Value* x = main.AddArgument({kS32, {8}});
  ir::Op& sort = *ir::Builder(main).Create(
      Opcode::kSort, {x}, {{x->shape}},
      {{ir::Attr::kDimension, int64_t{0}}, {ir::Attr::kKeyCount, int64_t{0}}});
  main.results = {sort.result()};
  ir::Block& comparator = sort.regions.emplace_back();
  ir::Builder b(comparator);
  ir::Values keys = {comparator.AddArgument({kS32, {}}), comparator.AddArgument({kS32, {}})};
  for (int64_t i = 0; i < 2 * kDeep; ++i) {
    for (Value*& key : keys) key = b.Unary(Opcode::kNot, key);
  }
  comparator.results = {b.Compare(ir::Direction::kLt, keys[0], keys[1])};

  passes::ExtractSortKeys(main);
  EXPECT_EQ(main.results[0]->producer->Int(ir::Attr::kKeyCount), 0);
}

TEST(LargeProgramsTest, ArraysWhoseSumWouldOverflowAreRefused) {
  ir::Module module = {.name = "huge"};
  for (int i = 0; i < 200; ++i) {
    Value* x = module.main.AddArgument({kS8, {kMaxArrayBytes}});
    module.main.results.push_back(ir::Builder(module.main).Unary(Opcode::kNegate, x));
  }
  EXPECT_THAT(compiler::Compile(std::move(module), {}, cpu::CpuTarget()).status(),
              FailsWith(absl::StatusCode::kResourceExhausted, "the arrays of huge add up to"));
}

TEST(LargeProgramsTest, AnArrayThatAPassWidensPastTheLimitIsRefused) {
  ir::Module module;
  Value* x = module.main.AddArgument({kF16, {kMaxArrayBytes / 2}});
  module.main.results = {ir::Builder(module.main)
                             .CreateOne(Opcode::kDotGeneral, {x, x}, {kF16, {}},
                                        {{ir::Attr::kLhsBatchingDimensions, Dims{}},
                                         {ir::Attr::kRhsBatchingDimensions, Dims{}},
                                         {ir::Attr::kLhsContractingDimensions, Dims{0}},
                                         {ir::Attr::kRhsContractingDimensions, Dims{0}}})};
  EXPECT_THAT(compiler::Compile(std::move(module), {}, cpu::CpuTarget()).status(),
              FailsWith(absl::StatusCode::kResourceExhausted, "is larger than the limit"));
}

}  // namespace
}  // namespace tilerun::test
