// The passes on loops and branches.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "compiler/ir/control_flow.h"
#include "tests/compiler/stages.h"

namespace tilerun::test {
namespace {

using enum ir::Opcode;

constexpr char kVector[] = "tensor<8xf32>";

// Of the program's own loop, which may have been put in one over blocks.
const ir::Block& Body(const ir::Block& main) {
  const ir::Op& loop = First(main, kWhile);
  const bool is_over_blocks = loop.attributes.Find(ir::Attr::kBlockCount) != nullptr;
  return is_over_blocks ? Body(loop.regions[1]) : loop.regions[1];
}

TEST(SimplifyControlFlow, ACarryThatNeverChangesIsOnlyRead) {
  std::string text = Loop(5, kVector, kVector, "%next = stablehlo.add %x, %w : tensor<8xf32>");
  text.insert(text.find("%loop#1"), "%loop#2, ");
  const auto [before, after] = ChangeBy("simplify-control-flow", text);
  EXPECT_EQ(First(before, kWhile).results.size(), 3);
  EXPECT_EQ(First(after, kWhile).results.size(), 2);
  EXPECT_EQ(after.results[0], after.argument(1));
}

TEST(SimplifyControlFlow, AKnownBranchIsInlined) {
  const auto [before, after] = ChangeBy("simplify-control-flow", R"(
    func.func @main(%x: tensor<8xf32>) {
      %second = stablehlo.constant dense<1> : tensor<i32>
      %0 = "stablehlo.case"(%second) ({
        stablehlo.return %x
      }, {
        %y = stablehlo.tanh %x : tensor<8xf32>
        stablehlo.return %y
      }) : tensor<8xf32>
      func.return %0
    })");
  EXPECT_EQ(Count(before, kCase), 1);
  EXPECT_EQ(after.results[0]->producer->opcode, kTanh);
}

constexpr char kLong[] = "tensor<4096xf32>";

TEST(GuardUpdates, OnlyTheUpdatedPartIsSelected) {
  const auto [before, after] = ChangeBy("guard-updates", Loop(5, kLong, kVector, R"(
      %even = stablehlo.convert %i : tensor<i1>
      %all = stablehlo.broadcast_in_dim %even {broadcast_dimensions = []} : tensor<4096xi1>
      %new = stablehlo.dynamic_update_slice %x, %w, %i : tensor<4096xf32>
      %next = stablehlo.select %all, %new, %x : tensor<4096xf32>)"));
  EXPECT_EQ(First(after, kSelect).shape().dims, Dims{8});
  EXPECT_EQ(Body(after).results[1]->producer->opcode, kDynamicUpdateSlice);
}

TEST(BranchOnSelects, ACarryThatStaysCostsNothing) {
  const auto [before, after] = ChangeBy("branch-on-selects", Loop(5, kLong, kLong, R"(
      %even = stablehlo.convert %i : tensor<i1>
      %all = stablehlo.broadcast_in_dim %even {broadcast_dimensions = []} : tensor<4096xi1>
      %new = stablehlo.add %x, %w : tensor<4096xf32>
      %next = stablehlo.select %all, %new, %x : tensor<4096xf32>)"));
  EXPECT_EQ(Count(after, kSelect), 0);
  const ir::Op& choice = First(after, kCase);
  EXPECT_THAT(choice.regions[0].ops, testing::IsEmpty());
  EXPECT_EQ(choice.regions[1].results[0]->producer->opcode, kAdd);
}

TEST(HoistInvariants, WorkOnWhatTheLoopOnlyReadsMovesOut) {
  const auto [before, after] = ChangeBy("hoist-invariants", Loop(5, kVector, kVector, R"(
      %same = stablehlo.tanh %w : tensor<8xf32>
      %next = stablehlo.add %x, %same : tensor<8xf32>)"));
  EXPECT_EQ(Count(Body(before), kTanh), 1);
  EXPECT_EQ(Count(Body(after), kTanh), 0);
  EXPECT_EQ(Count(after, kTanh), 1);
}

TEST(HoistInvariants, ASmallResultMovesOutThoughItsOperandIsTooLarge) {
  const auto [before, after] =
      ChangeBy("hoist-invariants", Loop(5, kVector, kVector,
                                        R"(
      %wide = stablehlo.broadcast_in_dim %w {broadcast_dimensions = [0]} : tensor<8x65536xf32>
      %ramp = stablehlo.iota {iota_dimension = 1} : tensor<8x65536xf32>
      %large = stablehlo.multiply %wide, %ramp : tensor<8x65536xf32>
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      %same = "stablehlo.reduce"(%large, %zero) )" +
                                            Combiner("add") + R"( {dimensions = [1]} : tensor<8xf32>
      %next = stablehlo.add %x, %same : tensor<8xf32>)"));
  EXPECT_EQ(Count(Body(before), kReduce), 1);
  EXPECT_EQ(Count(Body(after), kReduce), 0);
  EXPECT_EQ(Count(Body(after), kMultiply), 0);
}

TEST(HoistInvariants, ALargeValueMovesOutIfItIsDearAndFits) {
  const auto left_inside = [](const char* op, int columns) {
    const std::string text =
        absl::StrReplaceAll(R"(
        %wide = stablehlo.broadcast_in_dim %w {broadcast_dimensions = [0]} : tensor<8xNxf32>
        %ramp = stablehlo.iota {iota_dimension = 1} : tensor<8xNxf32>
        %large = stablehlo.OP %wide, %ramp : tensor<8xNxf32>
        %tall = stablehlo.broadcast_in_dim %x {broadcast_dimensions = [0]} : tensor<8xNxf32>
        %terms = stablehlo.subtract %large, %tall : tensor<8xNxf32>
        %zero = stablehlo.constant dense<0.0> : tensor<f32>
        %next = "stablehlo.reduce"(%terms, %zero) )" +
                                Combiner("add") + " {dimensions = [1]} : tensor<8xf32>",
                            {{"OP", op}, {"xNx", absl::StrCat("x", columns, "x")}});
    const ir::Block after = ChangeBy("hoist-invariants", Loop(5, kVector, kVector, text)).after;
    return Count(Body(after), kAtan2) + Count(Body(after), kMultiply);
  };
  EXPECT_EQ(left_inside("atan2", 65536), 0);
  EXPECT_EQ(left_inside("multiply", 65536), 1);
  EXPECT_EQ(left_inside("atan2", 16777216), 1);
}

TEST(ReduceAfterLoops, OnlyASumThatNothingElseReadsWaits) {
  const auto left_inside = [](const std::string& next) {
    const std::string body =
        R"(
        %own = stablehlo.dynamic_slice %w, %i {slice_sizes = [8]} : tensor<8xf32>
        %all = "stablehlo.all_reduce"(%own) )" +
        Combiner("add") + " {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : tensor<8xf32>\n";
    const ir::Block after = ChangeBy("reduce-after-loops", Loop(5, kVector, "tensor<16xf32>",
                                                                body + next + " : tensor<8xf32>"))
                                .after;
    EXPECT_EQ(Count(after, kAllReduce), 1);
    return Count(Body(after), kAllReduce);
  };
  EXPECT_EQ(left_inside("%next = stablehlo.add %x, %all"), 0);
  EXPECT_EQ(left_inside("%next = stablehlo.multiply %x, %all"), 1);
  EXPECT_EQ(left_inside("%y = stablehlo.tanh %all : tensor<8xf32>\n %next = stablehlo.add %x, %y"),
            1);
}

TEST(CountTrips, ACounterBetweenConstantsGivesTheTrips) {
  const auto [before, after] = ChangeBy(
      "count-trips", Loop(17, kVector, kVector, "%next = stablehlo.add %x, %w : tensor<8xf32>"));
  EXPECT_EQ(ir::TripCount(First(before, kWhile)), std::nullopt);
  EXPECT_EQ(ir::TripCount(First(after, kWhile)), 17);
}

TEST(PackLoopWeights, WeightsAreLaidOutInPanelsBeforeTheLoop) {
  const auto [before, after] =
      ChangeBy("pack-loop-weights", Loop(64, "tensor<8x512xf32>", "tensor<512x512xf32>", R"(
      %next = stablehlo.dot_general %x, %w {lhs_contracting_dimensions = [1],
                                            rhs_contracting_dimensions = [0]} : tensor<8x512xf32>)"));
  EXPECT_EQ(First(Body(after), kDotGeneral).operand_shape(1).dims, (Dims{8, 512, 64}));
  EXPECT_EQ(Count(after, kTranspose), 1);
  EXPECT_EQ(Count(Body(after), kTranspose), 0);
}

TEST(RemoveDeadCarries, ACarryThatNothingReadsCostsNothing) {
  std::string text = Loop(5, kVector, kVector, "%next = stablehlo.tanh %x : tensor<8xf32>");
  text.replace(text.find("%loop#1"), 7, "%loop#0");
  const auto [before, after] = ChangeBy("remove-dead-carries", text);
  EXPECT_EQ(Count(before, kTanh), 1);
  EXPECT_EQ(Count(after, kTanh), 0);
}

TEST(SelectTinyUpdates, OnlyATinyArrayIsSelectedWhole) {
  for (const auto& [type, selects] : {std::pair(kVector, 1), std::pair(kLong, 0)}) {
    const auto [before, after] = ChangeBy("select-tiny-updates", Loop(5, type, "tensor<1xf32>",
                                                                      absl::Substitute(R"(
      %new = stablehlo.dynamic_update_slice %x, %w, %i : $0
      %next = stablehlo.tanh %new : $0)",
                                                                                       type)));
    EXPECT_EQ(Count(after, kSelect), selects);
  }
}

TEST(FlattenLoopIndices, PairsOfIndicesBecomeOffsetsBeforeTheLoop) {
  const auto [before, after] =
      ChangeBy("flatten-loop-indices", Loop(9, "tensor<8x4xf32>", "tensor<8x4x2xi32>", R"(
      %next = stablehlo.gather %x, %w {offset_dims = [], collapsed_slice_dims = [0, 1],
          start_index_map = [0, 1], index_vector_dim = 2, slice_sizes = [1, 1]} : tensor<8x4xf32>)"));
  const ir::Value* offsets = First(Body(after), kGather).operands[1];
  EXPECT_EQ(offsets->shape.dims, (Dims{32, 1}));
  EXPECT_EQ(offsets->producer, nullptr);
}

TEST(SplitBatches, EachTaskRunsTheWholeLoopOnItsRows) {
  const auto [before, after] =
      ChangeBy("split-batches", Loop(1000, "tensor<512x8xf32>", kVector, R"(
      %mirrored = stablehlo.reverse %x {dimensions = [1]} : tensor<512x8xf32>
      %next = stablehlo.tanh %mirrored : tensor<512x8xf32>)"));
  const int64_t tasks = First(after, kWhile).Int(ir::Attr::kBlockCount);
  EXPECT_GE(tasks, 8);
  EXPECT_EQ(ir::TripCount(First(First(after, kWhile).regions[1], kWhile)), 1000);
  EXPECT_EQ(First(after, kTanh).shape().dims, (Dims{512 / tasks, 8}));
}

TEST(PutBatchesLast, OnlyShortRowsAreTransposed) {
  for (const auto& [width, dims] : {std::pair(3, Dims{3, 16}), std::pair(64, Dims{16, 64})}) {
    const std::string type = absl::Substitute("tensor<16x$0xf32>", width);
    const auto [before, after] = ChangeBy("put-batches-last", Loop(20, type, kVector,
                                                                   absl::Substitute(R"(
      %mirrored = stablehlo.reverse %x {dimensions = [1]} : $0
      %next = stablehlo.subtract %x, %mirrored : $0)",
                                                                                    type)));
    EXPECT_EQ(First(after, kSubtract).shape().dims, dims);
  }
}

int CopiesInLoops(const ir::Block& main) {
  int copies = 0;
  for (const memory::Step& step : PlanOf(main).steps) {
    if (step.kind != memory::Step::Kind::kWhile) continue;
    memory::Walk(step, [&](const memory::Step& inner) {
      copies += inner.kind == memory::Step::Kind::kCopy ? 1 : 0;
    });
  }
  return copies;
}

TEST(AlternateCarries, AStencilLoopCopiesNothing) {
  const auto [before, after] =
      ChangeBy("alternate-carries", Loop(20, "tensor<65536xf32>", kVector, R"(
      %mirrored = stablehlo.reverse %x {dimensions = [0]} : tensor<65536xf32>
      %next = stablehlo.subtract %x, %mirrored : tensor<65536xf32>)"));
  EXPECT_EQ(ir::TripCount(First(after, kWhile)), 10);
  EXPECT_GT(CopiesInLoops(before), 0);
  EXPECT_EQ(CopiesInLoops(after), 0);
}

}  // namespace
}  // namespace tilerun::test
