// The parser on text that is written by hand. tests/differential has it read random programs.

#include "compiler/ir/parser.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ir/printer.h"
#include "compiler/ir/serialize.h"
#include "tests/compiler/stages.h"
#include "tests/status_matchers.h"

namespace tilerun::test {
namespace {

using enum ir::Opcode;

TEST(ParserTest, ReadsBackWhatRandomProgramsLack) {
  const ir::Block main = Parsed(R"(
    func.func @main(%x: tensor<4x4xf32>, %token: !stablehlo.token) {  // A comment.
      %device = stablehlo.partition_id : tensor<ui32> loc("a \22b\22.py":3:4)
      %wide = stablehlo.all_gather %x {all_gather_dim = 0,
          replica_groups = dense<[[0, 1], [2, 3]]> : tensor<2x2xi64>} : tensor<8x4xf32> loc("scope")
      %turned = stablehlo.all_to_all %x {split_dimension = 0, concat_dimension = 1,
          replica_groups = dense<[[1, 0]]> : tensor<1x2xi64>} : tensor<2x8xf32> loc("f"("c.py":1:2))
      %sent = stablehlo.send %x, %token {channel_id = 7, source_target_pairs = [0, 1]} : !stablehlo.token
      %spectrum = stablehlo.fft %x {fft_type = #stablehlo<fft_type RFFT>, fft_length = [4]}
          : tensor<4x3xcomplex<f32>>
      %solved = stablehlo.triangular_solve %x, %x {left_side = true, lower = false,
          unit_diagonal = true, transpose_a = #stablehlo<transpose ADJOINT>} : tensor<4x4xf32>
      "stablehlo.custom_call"(%x) {call_target_name = "mine", backend_config = "",
          has_side_effect = true, tilerun.ffi_call = "\00\FF"} : ()
      %odd = stablehlo.constant dense<[[-8, 7]]> : tensor<1x2xi4>
      %nan = stablehlo.constant dense<(0x7FC00001, -0.0)> : tensor<2xcomplex<f32>>
      func.return %device, %wide, %turned, %sent, %spectrum, %solved, %odd, %nan
    })");
  EXPECT_EQ(First(main, kDeviceId).location->ToString(), "a \"b\".py:3:4");
  EXPECT_EQ(First(main, kAllGather).Ints(ir::Attr::kReplicaGroups), (Dims{0, 1, 2, 3}));
  EXPECT_EQ(First(main, kCustomCall).String(ir::Attr::kFfiCall), std::string("\0\xFF", 2));

  const std::string text = ir::Print(main, "name");
  const ir::Block again = Parsed(text);
  EXPECT_EQ(ir::Print(again, "name"), text);
  EXPECT_EQ(ir::ToProto(again).SerializeAsString(), ir::ToProto(main).SerializeAsString());
}

TEST(ParserTest, AnErrorSaysWhereAndWhy) {
  const std::pair<const char*, const char*> cases[] = {
      {"%0 = stablehlo.tanh %y : tensor<f32>", "line 2, column 24: %y is not defined here"},
      {"%x = stablehlo.tanh %x : tensor<f32>", "%x is defined twice"},
      {"%0 = stablehlo.tahn %x : tensor<f32>", "no op has the name stablehlo.tahn"},
      {"%0 = stablehlo.tanh %x#1 : tensor<f32>", "no such result"},
      {"%0 = stablehlo.tanh %x : tensor<f33>", "the type of an element"},
      {"%0 = stablehlo.tanh %x : (tensor<f64>) -> tensor<f64>", "other types"},
      {"%0 = stablehlo.tanh %x : tensor<2xf32>", "the same dimensions"},
      {"%0 = stablehlo.iota {axis = 0} : tensor<2xf32>", "no attribute has the name axis"},
      {"%0 = stablehlo.constant dense<128> : tensor<i8>", "too large for its type"},
      {"%0 = stablehlo.constant dense<[1, 2, 3]> : tensor<2xi8>", "expected \"]\""},
      {"%0 = stablehlo.constant dense<1.0> : tensor<bf16>", "by its bits"},
      {"%0 = stablehlo.constant dense<1> : tensor<99999999999xi8>", "at most 1 GiB"},
      {"%0 = stablehlo.custom_call @tilerun.constant() {tilerun.elided} : tensor<99xi8>",
       "too long to print"},
      {"%0 = func.call @main(%x) : tensor<f32>", "@main is missing, or is called twice"}};
  for (const auto& [line, message] : cases) {
    EXPECT_THAT(
        ir::Parse(absl::StrCat("func.func @main(%x: tensor<f32>) {\n", line, "\nfunc.return }")),
        FailsWith(absl::StatusCode::kInvalidArgument, message));
  }
}

TEST(ParserTest, TextThatIsCutShortOrNestsWithoutEndIsRefused) {
  const std::string text = ir::Print(
      Parsed(Loop(3, "tensor<f32>", "tensor<f32>", "%next = stablehlo.add %x, %w : tensor<f32>")),
      "");
  for (size_t size = 0; size + 1 < text.size(); ++size) {
    EXPECT_EQ(ir::Parse(text.substr(0, size)).status().code(), absl::StatusCode::kInvalidArgument);
  }
  std::string deep = "func.func @main(%i: tensor<i32>) {";
  for (int depth = 0; depth < 100000; ++depth) deep += R"("stablehlo.case"(%i) ({)";
  EXPECT_THAT(ir::Parse(deep), FailsWith(absl::StatusCode::kInvalidArgument, "regions nest"));
}

}  // namespace
}  // namespace tilerun::test
