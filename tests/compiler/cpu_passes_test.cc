// The passes that shape kernels.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>
#include <string>

#include "absl/strings/substitute.h"
#include "compiler/ir/printer.h"
#include "tests/compiler/stages.h"

namespace tilerun::test {
namespace {

using enum ir::Opcode;
using ir::Attr;

constexpr char kBarriers[] = R"(
    func.func @main(%x: tensor<8xf32>) {
      %y = stablehlo.tanh %x : tensor<8xf32>
      %kept:2 = stablehlo.optimization_barrier %x, %y : (tensor<8xf32>, tensor<8xf32>)
      %0 = stablehlo.add %kept#0, %kept#1 : tensor<8xf32>
      func.return %0
    })";

TEST(NarrowBarriers, OnlyAValueThatCouldFuseKeepsOne) {
  const auto [before, after] = ChangeBy("narrow-barriers", kBarriers);
  EXPECT_EQ(First(after, kOptimizationBarrier).operands, ir::Values{First(after, kTanh).result()});
}

TEST(RemoveBarriers, TheKernelsStayApart) {
  const auto [before, after] = ChangeBy("remove-barriers", kBarriers);
  EXPECT_EQ(Count(before, kOptimizationBarrier), 1);
  EXPECT_EQ(Count(after, kOptimizationBarrier), 0);
  EXPECT_EQ(Count(after, kFusion), 2);
}

TEST(ExpandLongDots, ALongNarrowProductBecomesAReduction) {
  const auto [before, after] = ChangeBy("expand-long-dots", R"(
    func.func @main(%x: tensor<100000xf32>, %y: tensor<100000xf32>) {
      %0 = stablehlo.dot_general %x, %y {lhs_contracting_dimensions = [0],
                                         rhs_contracting_dimensions = [0]} : tensor<f32>
      func.return %0
    })");
  EXPECT_EQ(Count(after, kDotGeneral), 0);
  EXPECT_EQ(First(after, kReduce).Int(Attr::kFusesProducts), 1);
}

TEST(SplitScatters, AHistogramGoesToCopiesAndTheRestFollows) {
  const auto [before, after] = ChangeBy("split-scatters", R"(
    func.func @main(%counts: tensor<100xi32>, %bins: tensor<150001x1xi32>, %ones: tensor<150001xi32>) {
      %0 = "stablehlo.scatter"(%counts, %bins, %ones) )" + Combiner("add", "i32") +
                                                              R"( {
          inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1} : tensor<100xi32>
      func.return %0
    })");
  EXPECT_EQ(First(after, kScatter).shape().dims, Dims({8, 100}));
  EXPECT_EQ(Count(after, kScatter), 2);
}

TEST(SplitScans, EachBlockOfALongSumStartsFromTheTotalBeforeIt) {
  const auto [before, after] = ChangeBy("split-scans", R"(
    func.func @main(%x: tensor<1048576xf32>) {
      %zero = stablehlo.constant dense<0> : tensor<f32>
      %0 = "stablehlo.reduce_window"(%x, %zero) )" + Combiner("add") +
                                                           R"( {
          window_dimensions = [1048576], window_strides = [1], padding = [1048575, 0],
          base_dilations = [1], window_dilations = [1]} : tensor<1048576xf32>
      func.return %0
    })");
  const ir::Op& blocks = *after.results[0]->producer->operands[0]->producer;
  EXPECT_EQ(blocks.opcode, kScan);
  EXPECT_EQ(blocks.operand_shape(1).dims, Dims{64});
}

TEST(SplitReductions, ALongSumGetsPartsForThreadsToShare) {
  const auto [before, after] = ChangeBy("split-reductions", R"(
    func.func @main(%x: tensor<1048576xf32>) {
      %zero = stablehlo.constant dense<0> : tensor<f32>
      %0 = "stablehlo.reduce"(%x, %zero) )" + Combiner("add") + R"( {dimensions = [0]} : tensor<f32>
      func.return %0
    })");
  EXPECT_EQ(Count(after, kReduce), 2);
  EXPECT_GE(First(after, kReduce).shape().element_count(), 16);
}

TEST(SplitConcatenations, ManyPartsAreWrittenOneByOne) {
  const auto [before, after] = ChangeBy("split-concatenations", R"(
    func.func @main(%x: tensor<100xf32>, %y: tensor<100xf32>) {
      %0 = stablehlo.concatenate %x, %y, %x, %y, %x, %y {dimension = 0} : tensor<600xf32>
      func.return %0
    })");
  EXPECT_EQ(Count(after, kConcatenate), 0);
  EXPECT_EQ(Count(after, kDynamicUpdateSlice), 6);
}

TEST(SplitConcatenations, ColumnsAreWrittenAsRowsAndTransposed) {
  const auto [before, after] = ChangeBy("split-concatenations", R"(
    func.func @main(%x: tensor<9x10x1xf32>, %y: tensor<9x10x1xf32>) {
      %0 = stablehlo.concatenate %x, %y, %x, %y, %x {dimension = 2} : tensor<9x10x5xf32>
      func.return %0
    })");
  EXPECT_EQ(First(after, kTranspose).operand_shape(0).dims, (Dims{5, 9, 10}));
}

TEST(FoldTransposes, ALibraryProductWritesItsResultTransposed) {
  const auto [before, after] = ChangeBy("fold-transposes", R"(
    func.func @main(%x: tensor<256x256xf32>, %y: tensor<256x128xf32>) {
      %xy = stablehlo.dot_general %x, %y {lhs_contracting_dimensions = [1],
                                          rhs_contracting_dimensions = [0]} : tensor<256x128xf32>
      %0 = stablehlo.transpose %xy {permutation = [1, 0]} : tensor<128x256xf32>
      func.return %0
    })");
  EXPECT_EQ(Count(after, kTranspose), 0);
  EXPECT_EQ(First(after, kDotGeneral).Ints(Attr::kPermutation), (Dims{1, 0}));
}

TEST(StreamWeights, AProductReadsNarrowWeightsAsTheyAre) {
  const auto [before, after] = ChangeBy("stream-weights", R"(
    func.func @main(%x: tensor<4x512xf32>, %w: tensor<512x512xi8>) {
      %wide = stablehlo.convert %w : tensor<512x512xf32>
      %0 = stablehlo.dot_general %x, %wide {lhs_contracting_dimensions = [1],
                                            rhs_contracting_dimensions = [0]} : tensor<4x512xf32>
      func.return %0
    })");
  EXPECT_EQ(Count(before, kConvert), 1);
  EXPECT_EQ(Count(after, kConvert), 0);
  EXPECT_EQ(First(after, kCustomCall).operand_shape(1).type, ElementType::kS8);
}

TEST(PackEdges, AnArrayThatIsHandedBackIsNotUnpacked) {
  const auto [before, after] = ChangeBy("pack-edges", R"(
    func.func @main(%x: tensor<3x5xi4>) {
      %0 = stablehlo.reshape %x : tensor<15xi4>
      func.return %0
    })");
  EXPECT_EQ(after.argument(0)->shape, (Shape{ElementType::kU8, {8}}));
  EXPECT_EQ(after.results[0], after.argument(0));
}

TEST(PackEdges, ALoopUnpacksWhatItReadsItself) {
  const auto [before, after] =
      ChangeBy("pack-edges", Loop(9, "tensor<1x8xi32>", "tensor<9x8xi4>", R"(
      %first = stablehlo.constant dense<0> : tensor<i32>
      %row = stablehlo.dynamic_slice %w, %i, %first {slice_sizes = [1, 8]} : tensor<1x8xi4>
      %wide = stablehlo.convert %row : tensor<1x8xi32>
      %next = stablehlo.add %x, %wide : tensor<1x8xi32>)"));
  EXPECT_EQ(First(after, kWhile).operands.back(), after.argument(1));
  EXPECT_EQ(Count(First(after, kWhile).regions[1], kBitcastConvert), 1);
  EXPECT_EQ(Count(after, kBitcastConvert), 1);
}

TEST(OrderReads, AnArrayIsReadBeforeItIsUpdated) {
  const auto [before, after] = ChangeBy("order-reads", R"(
    func.func @main(%x: tensor<999xf32>, %part: tensor<9xf32>, %at: tensor<i32>) {
      %0 = stablehlo.dynamic_update_slice %x, %part, %at : tensor<999xf32>
      %1 = stablehlo.tanh %x : tensor<999xf32>
      func.return %0, %1
    })");
  EXPECT_EQ(before.ops[0]->opcode, kDynamicUpdateSlice);
  EXPECT_EQ(after.ops[0]->opcode, kTanh);
}

TEST(Fuse, AChainAndItsSumAreOneKernel) {
  const auto [before, after] = ChangeBy("fuse", R"(
    func.func @main(%x: tensor<64x64xf32>, %init: tensor<f32>) {
      %turned = stablehlo.transpose %x {permutation = [1, 0]} : tensor<64x64xf32>
      %y = stablehlo.tanh %turned : tensor<64x64xf32>
      %0 = "stablehlo.reduce"(%y, %init) )" + Combiner("add") +
                                                    R"( {dimensions = [1]} : tensor<64xf32>
      func.return %0
    })");
  EXPECT_EQ(before.ops.size(), 3);
  ASSERT_EQ(after.ops.size(), 1);
  EXPECT_EQ(after.ops[0]->opcode, kFusion);
}

TEST(ShareKernels, FusionsThatDifferInAConstantBecomeEqual) {
  std::string text = "func.func @main(%x0: tensor<999xf32>) {";
  for (int step = 1; step <= 3; ++step) {
    absl::SubstituteAndAppend(&text, R"(
        %c$1 = stablehlo.constant dense<$1.5> : tensor<f32>
        %all$1 = stablehlo.broadcast_in_dim %c$1 : tensor<999xf32>
        %y$1 = stablehlo.add %x$0, %all$1 : tensor<999xf32>
        %x$1 = stablehlo.optimization_barrier %y$1 : tensor<999xf32>)",
                              step - 1, step);
  }
  const auto kernels_of = [](const ir::Block& main) {
    std::set<std::string> texts;
    for (const auto& op : main.ops) {
      if (op->opcode == kFusion) texts.insert(ir::Print(op->regions[0], ""));
    }
    return texts.size();
  };
  const auto [before, after] = ChangeBy("share-kernels", text + " func.return %x3 }");
  EXPECT_EQ(kernels_of(before), 3);
  EXPECT_EQ(kernels_of(after), 1);
}

TEST(FuseRows, TheKernelsOfANormTakeTurnsOnBlocksOfRows) {
  const std::string text = R"(
    func.func @main(%x: tensor<512x512xf32>, %init: tensor<f32>) {
      %e = stablehlo.exponential %x : tensor<512x512xf32>
      %sums = "stablehlo.reduce"(%e, %init) )" +
                           Combiner("add") +
                           R"( {dimensions = [1]} : tensor<512xf32>
      %spread = stablehlo.broadcast_in_dim %sums {broadcast_dimensions = [0]} : tensor<512x512xf32>
      %0 = stablehlo.divide %e, %spread : tensor<512x512xf32>
      func.return %0
    })";
  const auto [before, after] = ChangeBy("fuse-rows", text);
  EXPECT_GT(before.ops.size(), 1);
  ASSERT_EQ(after.ops.size(), 1);
  EXPECT_GE(after.ops[0]->Int(Attr::kBlockCount), 8);

  const ir::Block roomy = ChangeBy("fuse-rows", text, Jit(), {.l2_bytes = 2 << 20}).after;
  EXPECT_LT(roomy.ops[0]->Int(Attr::kBlockCount), after.ops[0]->Int(Attr::kBlockCount));
}

}  // namespace
}  // namespace tilerun::test
