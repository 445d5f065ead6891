// The passes that replace ops by better ones.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "compiler/ir/queries.h"
#include "compiler/loops/lower.h"
#include "config/options.h"
#include "tests/compiler/stages.h"

namespace tilerun::test {
namespace {

using enum ir::Opcode;
using enum ElementType;
using ir::Attr;

TEST(ExtractSortKeys, AComparatorBecomesUnsignedKeys) {
  const auto [before, after] = ChangeBy("extract-sort-keys", R"(
    func.func @main(%x: tensor<100xf32>) {
      %0 = "stablehlo.sort"(%x) ({
        ^bb0(%a: tensor<f32>, %b: tensor<f32>):
          %less = stablehlo.compare LT, %a, %b, TOTALORDER : tensor<i1>
          stablehlo.return %less
      }) {dimension = 0} : tensor<100xf32>
      func.return %0
    })");
  const ir::Op& sort = First(after, kSort);
  EXPECT_TRUE(sort.regions.empty());
  EXPECT_EQ(sort.Int(Attr::kKeyCount), 1);
  EXPECT_EQ(sort.operand_shape(0).type, kU32);
}

TEST(UnifyContractionTypes, NarrowFloatsAreSummedInF32) {
  const auto [before, after] = ChangeBy("unify-contraction-types", R"(
    func.func @main(%x: tensor<8x8xbf16>) {
      %0 = stablehlo.dot_general %x, %x {lhs_contracting_dimensions = [1],
                                         rhs_contracting_dimensions = [0]} : tensor<8x8xbf16>
      func.return %0
    })");
  const ir::Op& dot = First(after, kDotGeneral);
  EXPECT_EQ(dot.operand_shape(0).type, kF32);
  EXPECT_EQ(dot.shape().type, kF32);
}

TEST(ExpandArgExtrema, ArgmaxBecomesTwoPlainReductions) {
  const auto [before, after] = ChangeBy("expand-arg-extrema", R"(
    func.func @main(%x: tensor<99xf32>, %least: tensor<f32>, %zero: tensor<i32>) {
      %places = stablehlo.iota {iota_dimension = 0} : tensor<99xi32>
      %0:2 = "stablehlo.reduce"(%x, %places, %least, %zero) ({
        ^bb0(%x: tensor<f32>, %i: tensor<i32>, %y: tensor<f32>, %j: tensor<i32>):
          %greater = stablehlo.compare GT, %x, %y : tensor<i1>
          %nan = stablehlo.compare NE, %x, %x : tensor<i1>
          %x_wins = stablehlo.or %greater, %nan : tensor<i1>
          %equal = stablehlo.compare EQ, %x, %y : tensor<i1>
          %earlier = stablehlo.compare LT, %i, %j : tensor<i1>
          %tie = stablehlo.and %equal, %earlier : tensor<i1>
          %i_wins = stablehlo.or %x_wins, %tie : tensor<i1>
          %value = stablehlo.select %x_wins, %x, %y : tensor<f32>
          %place = stablehlo.select %i_wins, %i, %j : tensor<i32>
          stablehlo.return %value, %place
      }) {dimensions = [0]} : (tensor<f32>, tensor<i32>)
      func.return %0#1
    })");
  EXPECT_EQ(Count(after, kReduce), 2);
  EXPECT_EQ(ir::SoleBinaryOp(First(after, kReduce).regions[0]), kMaximum);
}

TEST(Simplify, ReshapesThatUndoEachOtherAndAProductWithOneGo) {
  const auto [before, after] = ChangeBy("simplify", R"(
    func.func @main(%x: tensor<4x6xi32>) {
      %flat = stablehlo.reshape %x : tensor<24xi32>
      %back = stablehlo.reshape %flat : tensor<4x6xi32>
      %one = stablehlo.constant dense<1> : tensor<i32>
      %ones = stablehlo.broadcast_in_dim %one : tensor<4x6xi32>
      %0 = stablehlo.multiply %back, %ones : tensor<4x6xi32>
      func.return %0
    })");
  EXPECT_EQ(before.ops.size(), 5);
  EXPECT_EQ(after.results[0], after.argument(0));
}

TEST(FoldConstants, WorkOnConstantsBecomesAConstant) {
  const auto [before, after] = ChangeBy("fold-constants", R"(
    func.func @main() {
      %x = stablehlo.constant dense<[2, 3]> : tensor<2xi32>
      %0 = stablehlo.multiply %x, %x : tensor<2xi32>
      func.return %0
    })",
                                        config::WithDefaults({}));
  EXPECT_EQ(Count(before, kMultiply), 1);
  ASSERT_EQ(after.ops.size(), 1);
  EXPECT_EQ(after.ops[0]->literal(), Literal::FromValues<int32_t>({kS32, {2}}, {{4, 9}}));
}

TEST(SliceKnownIndices, AGatherAtEvenStepsIsASlice) {
  const auto [before, after] = ChangeBy("slice-known-indices", R"(
    func.func @main(%x: tensor<100xf32>) {
      %places = stablehlo.constant dense<[7, 5, 3]> : tensor<3xi32>
      %0 = stablehlo.gather %x, %places {collapsed_slice_dims = [0], start_index_map = [0],
                                         index_vector_dim = 1, slice_sizes = [1]} : tensor<3xf32>
      func.return %0
    })");
  EXPECT_EQ(Count(after, kGather), 0);
  EXPECT_EQ(Count(after, kReverse), 1);
  EXPECT_EQ(First(after, kSlice).Ints(ir::Attr::kStartIndices), Dims{3});
  EXPECT_EQ(First(after, kSlice).Ints(ir::Attr::kStrides), Dims{2});
}

TEST(FindScans, ACumulativeWindowBecomesAScan) {
  const auto [before, after] = ChangeBy("find-scans", R"(
    func.func @main(%x: tensor<100xf32>) {
      %zero = stablehlo.constant dense<0> : tensor<f32>
      %0 = "stablehlo.reduce_window"(%x, %zero) )" + Combiner("add") +
                                                          R"( {
          window_dimensions = [100], window_strides = [1], window_dilations = [1],
          base_dilations = [1], padding = [99, 0]} : tensor<100xf32>
      func.return %0
    })");
  EXPECT_EQ(Count(after, kReduceWindow), 0);
  EXPECT_EQ(First(after, kScan).Int(Attr::kReverse), 0);
}

TEST(ExpandSelectAndScatter, TheGradientOfPoolingBecomesOpsThatFuse) {
  const auto [before, after] = ChangeBy("expand-select-and-scatter", R"(
    func.func @main(%x: tensor<8xf32>, %gradient: tensor<4xf32>) {
      %zero = stablehlo.constant dense<0> : tensor<f32>
      %0 = "stablehlo.select_and_scatter"(%x, %gradient, %zero) ({
        ^bb0(%a: tensor<f32>, %b: tensor<f32>):
          %first = stablehlo.compare GE, %a, %b : tensor<i1>
          stablehlo.return %first
      }, {
        ^bb0(%a: tensor<f32>, %b: tensor<f32>):
          %sum = stablehlo.add %a, %b : tensor<f32>
          stablehlo.return %sum
      }) {window_dimensions = [2], window_strides = [2], padding = [0, 0]} : tensor<8xf32>
      func.return %0
    })");
  EXPECT_EQ(Count(before, kSelectAndScatter), 1);
  for (const auto& op : after.ops) EXPECT_TRUE(loops::CanLower(*op)) << Name(op->opcode);
}

TEST(WidenSums, ANarrowSumIsKeptInF32) {
  const auto [before, after] = ChangeBy("widen-sums", R"(
    func.func @main(%x: tensor<999xbf16>, %init: tensor<bf16>) {
      %0 = "stablehlo.reduce"(%x, %init) )" + Combiner("add", "bf16") +
                                                          R"( {dimensions = [0]} : tensor<bf16>
      func.return %0
    })");
  EXPECT_EQ(First(before, kReduce).shape().type, kBF16);
  EXPECT_EQ(First(after, kReduce).shape().type, kF32);
}

TEST(RelaxArithmetic, AQuotientByARootBecomesAProduct) {
  config::Options options = Jit();
  options.set_fast_math(true);
  const auto [before, after] = ChangeBy("relax-arithmetic", R"(
    func.func @main(%x: tensor<8xf32>, %y: tensor<8xf32>) {
      %root = stablehlo.sqrt %y : tensor<8xf32>
      %0 = stablehlo.divide %x, %root : tensor<8xf32>
      func.return %0
    })",
                                        options);
  EXPECT_EQ(Count(after, kDivide), 0);
  EXPECT_EQ(Count(after, kRsqrt), 1);
}

TEST(ExpandComplex, AProductWorksOnParts) {
  const auto [before, after] = ChangeBy("expand-complex", R"(
    func.func @main(%x: tensor<8xcomplex<f32>>, %y: tensor<8xcomplex<f32>>) {
      %0 = stablehlo.multiply %x, %y : tensor<8xcomplex<f32>>
      func.return %0
    })");
  for (const auto& op : after.ops) EXPECT_EQ(IsComplex(op->shape().type), op->opcode == kComplex);
}

TEST(ExpandRowScatters, OneUpdateForEachRowBecomesASelect) {
  const auto [before, after] = ChangeBy("expand-row-scatters", R"(
    func.func @main(%labels: tensor<32x1xi32>, %updates: tensor<32xf32>) {
      %zero = stablehlo.constant dense<0> : tensor<f32>
      %zeros = stablehlo.broadcast_in_dim %zero : tensor<32x10xf32>
      %0 = "stablehlo.scatter"(%zeros, %labels, %updates) )" + Combiner("add") +
                                                                   R"( {
          input_batching_dims = [0], scatter_indices_batching_dims = [0], inserted_window_dims = [1],
          scatter_dims_to_operand_dims = [1], index_vector_dim = 1} : tensor<32x10xf32>
      func.return %0
    })");
  EXPECT_EQ(Count(before, kScatter), 1);
  EXPECT_EQ(Count(after, kScatter), 0);
  EXPECT_EQ(after.results[0]->producer->opcode, kSelect);
}

TEST(MergeDuplicates, EqualOpsBecomeOne) {
  const auto [before, after] = ChangeBy("merge-duplicates", R"(
    func.func @main(%x: tensor<8xf32>) {
      %0 = stablehlo.tanh %x : tensor<8xf32>
      %1 = stablehlo.tanh %x : tensor<8xf32>
      func.return %0, %1
    })");
  EXPECT_EQ(Count(before, kTanh), 2);
  EXPECT_EQ(after.results[0], after.results[1]);
}

TEST(CombineCollectives, IndependentSumsTravelTogether) {
  const std::string rest =
      Combiner("add") + " {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : tensor<8xf32>";
  const auto [before, after] = ChangeBy("combine-collectives", R"(
    func.func @main(%x: tensor<8xf32>, %y: tensor<8xf32>) {
      %0 = "stablehlo.all_reduce"(%x) )" + rest + R"(
      %1 = "stablehlo.all_reduce"(%y) )" + rest + R"(
      func.return %0, %1
    })");
  EXPECT_EQ(Count(after, kAllReduce), 1);
  EXPECT_EQ(First(after, kAllReduce).operands.size(), 2);
}

TEST(Combine, ProductsThatShareAnOperandBecomeOne) {
  config::Options options = Jit();
  options.mutable_sim()->set_combine_products(true);
  const auto [before, after] = ChangeBy("combine", R"(
    func.func @main(%x: tensor<8x8xf32>, %v: tensor<8x8xf32>, %w: tensor<8x8xf32>) {
      %0 = stablehlo.dot_general %x, %v {lhs_contracting_dimensions = [1],
                                         rhs_contracting_dimensions = [0]} : tensor<8x8xf32>
      %1 = stablehlo.dot_general %x, %w {lhs_contracting_dimensions = [1],
                                         rhs_contracting_dimensions = [0]} : tensor<8x8xf32>
      func.return %0, %1
    })",
                                        options);
  EXPECT_EQ(Count(after, kDotGeneral), 1);
  EXPECT_EQ(First(after, kDotGeneral).shape().element_count(), 128);
}

TEST(FuseMultiplyAdds, OnlyAProductWithOneUserFuses) {
  const auto [before, after] = ChangeBy("fuse-multiply-adds", R"(
    func.func @main(%x: tensor<8xf32>, %y: tensor<8xf32>) {
      %lone = stablehlo.multiply %x, %x : tensor<8xf32>
      %0 = stablehlo.add %lone, %y : tensor<8xf32>
      %shared = stablehlo.multiply %y, %y : tensor<8xf32>
      %1 = stablehlo.add %shared, %x : tensor<8xf32>
      func.return %0, %1, %shared
    })");
  EXPECT_EQ(after.results[0]->producer->opcode, kFma);
  EXPECT_EQ(after.results[1]->producer->opcode, kAdd);
}

}  // namespace
}  // namespace tilerun::test
