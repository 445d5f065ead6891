// The passes that make products the cores of fusions, and keep their large results in the cache.

#include <gtest/gtest.h>

#include <string>

#include "absl/strings/substitute.h"
#include "targets/cpu/blocks/task_memory.h"
#include "targets/cpu/products/fused_product.h"
#include "tests/compiler/stages.h"

namespace tilerun::test {
namespace {

using enum ir::Opcode;
using ir::Attr;

constexpr char kPlain[] =
    "{lhs_batching_dimensions = [], rhs_batching_dimensions = [], lhs_contracting_dimensions = "
    "[1], "
    "rhs_contracting_dimensions = [0]}";

TEST(FuseOperands, AProductReadsANarrowLayerOfAStackWhereItLies) {
  const auto [before, after] = ChangeBy("fuse-operands", absl::Substitute(R"(
    func.func @main(%x: tensor<64x96xbf16>, %stack: tensor<5x96x80xbf16>, %i: tensor<i32>) {
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %layer = stablehlo.dynamic_slice %stack, %i, %zero, %zero {slice_sizes = [1, 96, 80]} : tensor<1x96x80xbf16>
      %w = stablehlo.reshape %layer : tensor<96x80xbf16>
      %0 = stablehlo.dot_general %x, %w $0 : tensor<64x80xf32>
      func.return %0
    })",
                                                                          kPlain));
  const ir::Op& fusion = *after.results[0]->producer;
  ASSERT_NE(library::CoreOf(fusion), nullptr);
  EXPECT_EQ(fusion.operands[0], after.argument(0));
  EXPECT_EQ(fusion.operands[1], after.argument(1));
}

TEST(FuseOperands, ASliceOfWhatNeedNotBeStoredIsComputedAlone) {
  const auto [before, after] = ChangeBy("fuse-operands", absl::Substitute(R"(
    func.func @main(%x: tensor<6400x96xf32>, %w: tensor<96x80xf32>) {
      %y = stablehlo.tanh %x : tensor<6400x96xf32>
      %part = stablehlo.slice %y {start_indices = [0, 0], limit_indices = [64, 96], strides = [1, 1]} : tensor<64x96xf32>
      %0 = stablehlo.dot_general %part, %w $0 : tensor<64x80xf32>
      func.return %0
    })",
                                                                          kPlain));
  EXPECT_EQ(Count(after, kFusion), 0);
}

TEST(FuseEpilogues, ALayerHoldsNoSums) {
  const auto [before, after] = ChangeBy("fuse-epilogues", absl::Substitute(R"(
    func.func @main(%x: tensor<2000x96xf32>, %w: tensor<96x192xf32>, %b: tensor<192xf32>) {
      %sums = stablehlo.dot_general %x, %w $0 : tensor<2000x192xf32>
      %bias = stablehlo.broadcast_in_dim %b {broadcast_dimensions = [1]} : tensor<2000x192xf32>
      %y = stablehlo.add %sums, %bias : tensor<2000x192xf32>
      %0 = stablehlo.convert %y : tensor<2000x192xbf16>
      func.return %0
    })",
                                                                           kPlain));
  EXPECT_EQ(PlanOf(before).arena_size, 2000 * 192 * 4);
  EXPECT_EQ(PlanOf(after).arena_size, 0);
  ASSERT_EQ(after.ops.size(), 1);
  EXPECT_EQ(after.ops[0]->Int(Attr::kBlockCount), 2000 * 3);
}

TEST(BlockOperands, WeightsWithZeroPointsAreWidenedSomeColumnsAtATime) {
  const auto [before, after] = ChangeBy("block-operands", absl::Substitute(R"(
    func.func @main(%x: tensor<16x512xf32>, %w: tensor<512x4096xui8>, %zero: tensor<4096xf32>) {
      %wide = stablehlo.convert %w : tensor<512x4096xf32>
      %zeros = stablehlo.broadcast_in_dim %zero {broadcast_dimensions = [1]} : tensor<512x4096xf32>
      %centred = stablehlo.subtract %wide, %zeros : tensor<512x4096xf32>
      %0 = stablehlo.dot_general %x, %centred $0 : tensor<16x4096xf32>
      func.return %0
    })",
                                                                           kPlain));
  EXPECT_EQ(First(after, kSubtract).shape().dims, (Dims{512, 128}));
  EXPECT_EQ(First(after, kWhile).Int(Attr::kBlockCount), 32);
}

TEST(BandConvolutions, TheWideImagesBetweenThreeLayersAreNeverWhole) {
  const auto convolve = [](std::string_view operands, int groups, int padding, int features) {
    return absl::Substitute(
        "stablehlo.convolution $0 {input_batch_dimension = 0, input_feature_dimension = 3, "
        "input_spatial_dimensions = [1, 2], kernel_input_feature_dimension = 2, "
        "kernel_output_feature_dimension = 3, kernel_spatial_dimensions = [0, 1], "
        "output_batch_dimension = 0, output_feature_dimension = 3, output_spatial_dimensions = [1, "
        "2], "
        "window_strides = [1, 1], lhs_dilation = [1, 1], rhs_dilation = [1, 1], batch_group_count "
        "= 1, "
        "feature_group_count = $1, padding = [$2, $2, $2, $2]} : tensor<4x48x48x$3xf32>",
        std::string(operands), groups, padding, features);
  };
  const auto [before, after] =
      ChangeBy("band-convolutions",
               absl::Substitute(R"(
    func.func @main(%x: tensor<4x48x48x16xf32>, %a: tensor<1x1x16x96xf32>, %b: tensor<3x3x1x96xf32>, %c: tensor<1x1x96x16xf32>) {
      %0 = $0
      %1 = $1
      %2 = $2
      func.return %2
    })",
                                convolve("%x, %a", 1, 0, 96), convolve("%0, %b", 96, 1, 96),
                                convolve("%1, %c", 1, 0, 16)));
  EXPECT_EQ(Count(First(after, kWhile).regions[1], kConvolution), 3);
  EXPECT_EQ(First(after, kConvolution).shape().dims, (Dims{1, 8, 48, 96}));
}

// Weighs %v by the exponentials of the scores. `weigh` makes %kept of %s.
std::string Attention(std::string_view weigh) {
  return absl::Substitute(R"(
    func.func @main(%q: tensor<4x2048x32xf32>, %k: tensor<4x2048x32xf32>, %v: tensor<4x2048x32xf32>) {
      %s = stablehlo.dot_general %q, %k {$1, lhs_contracting_dimensions = [2], rhs_contracting_dimensions = [2]} : $0xf32>
      %row = stablehlo.iota {iota_dimension = 1} : $0xi32>
      %column = stablehlo.iota {iota_dimension = 2} : $0xi32>
      %sees = stablehlo.compare GE, %row, %column : $0xi1>
      $2
      %e = stablehlo.exponential %kept : $0xf32>
      %0 = stablehlo.dot_general %e, %v {$1, lhs_contracting_dimensions = [2], rhs_contracting_dimensions = [1]} : tensor<4x2048x32xf32>
      func.return %0
    })",
                          "tensor<4x2048x2048",
                          "lhs_batching_dimensions = [0], rhs_batching_dimensions = [0]",
                          std::string(weigh));
}

std::string MaskedWith(std::string_view fill) {
  return Attention(absl::Substitute(R"(
      %fill = stablehlo.constant dense<$0> : tensor<f32>
      %fills = stablehlo.broadcast_in_dim %fill : tensor<4x2048x2048xf32>
      %kept = stablehlo.select %sees, %s, %fills : tensor<4x2048x2048xf32>)",
                                    std::string(fill)));
}

TEST(BlockScores, ThreadsShareBlocksThatFitTheCache) {
  const ir::Block main = ChangeBy("remove-barriers", MaskedWith("0.0")).after;
  const memory::Plan plan = PlanOf(main);
  EXPECT_LT(plan.arena_size, 4 << 20);
  const std::optional<cpu::TaskMemory> tasks = cpu::TaskMemory::Of(plan.steps.back(), plan.buffers);
  EXPECT_TRUE(tasks && tasks->outputs == plan.results);
  EXPECT_GE(First(main, kWhile).Int(Attr::kBlockCount), 64);
}

TEST(BlockScores, OnlyAMaskThatMakesZerosNarrowsTheBlocks) {
  EXPECT_EQ(Count(ChangeBy("block-scores", MaskedWith("0.0")).after, kCase), 0);
  const ir::Block main = ChangeBy("block-scores", MaskedWith("-1e9")).after;
  const ir::Op& windows = First(main, kCase);
  EXPECT_EQ(First(windows.regions.front(), kExponential).shape().dims.back(), 256);
  EXPECT_EQ(First(windows.regions.back(), kExponential).shape().dims.back(), 2048);
}

TEST(BlockScores, ScoresThatAnotherOpNeedsWholeAreKept) {
  const std::string text =
      Attention("%kept = stablehlo.reverse %s {dimensions = [1]} : tensor<4x2048x2048xf32>");
  EXPECT_EQ(Count(ChangeBy("block-scores", text).after, kWhile), 0);
}

}  // namespace
}  // namespace tilerun::test
