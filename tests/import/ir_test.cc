// The verifier, the printer and the IR's proto.

#include <gtest/gtest.h>

#include <cstdint>
#include <limits>
#include <vector>

#include "compiler/ir/builder.h"
#include "compiler/ir/printer.h"
#include "compiler/ir/serialize.h"
#include "compiler/ir/verifier.h"
#include "tests/status_matchers.h"

namespace tilerun::ir {
namespace {

using enum ElementType;
using testing::HasSubstr;

auto IsInvalid(const char* text) {
  return test::FailsWith(absl::StatusCode::kInvalidArgument, text);
}

class IrTest : public testing::Test {
 protected:
  // Checks that the block is valid, and invalid with this value for an attribute of `of`'s op.
  void ExpectRefused(const Value* of, Attr attr, Attribute value, const char* text) {
    ASSERT_OK(Verify(block));
    Attributes& attributes = of->producer->attributes;
    const Attributes saved = attributes;
    attributes.Set(attr, std::move(value));
    EXPECT_THAT(Verify(block), IsInvalid(text));
    attributes = saved;
  }

  Block block;
  Builder b{block, std::make_shared<SourceLocation>(SourceLocation{"model.py", 7, 3, "jit(f)/op"})};
  Value* x = block.AddArgument({kF32, {2, 3}});
  Value* zero = b.Splat({kF32, {}}, 0);
};

TEST_F(IrTest, ErrorsNameTheOpItsLineAndItsShapes) {
  b.Binary(Opcode::kAdd, x, zero);
  EXPECT_THAT(Verify(block), IsInvalid("add at model.py:7:3 (jit(f)/op): operands and the result"));
  EXPECT_THAT(Verify(block), IsInvalid("(f32[2,3], f32[]) -> (f32[2,3])"));
}

TEST_F(IrTest, ValuesAreDefinedBeforeUse) {
  b.Unary(Opcode::kNegate, zero);
  std::swap(block.ops[0], block.ops[1]);
  EXPECT_THAT(Verify(block), IsInvalid("not defined earlier"));
}

TEST_F(IrTest, RegionsAreIsolated) {
  Op* sum = b.Reduce({x}, {zero}, {0}, BinaryRegion(Opcode::kAdd, kF32));
  sum->regions[0].ops[0]->operands[0] = zero;
  EXPECT_THAT(Verify(block), IsInvalid("in the same block"));
}

TEST_F(IrTest, RegionsSuitTheirOps) {
  b.Reduce({x}, {zero}, {0}, BinaryRegion(Opcode::kAdd, kF64));
  EXPECT_THAT(Verify(block), IsInvalid("the region must take two scalars"));
}

TEST_F(IrTest, OpsSuitTheirElementTypes) {
  b.Unary(Opcode::kPopcnt, x);
  EXPECT_THAT(Verify(block), IsInvalid("not defined on this element type"));
}

TEST_F(IrTest, AttributesCannotLeadOutOfBounds) {
  constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();
  const Value* slice = b.SliceInDim(x, 1, 1, 3);
  ExpectRefused(slice, Attr::kStartIndices, Dims{0, -1}, "out of bounds");
  ExpectRefused(slice, Attr::kStrides, Dims{1, 0}, "stride");
  ExpectRefused(slice, Attr::kStrides, int64_t{1}, "strides is missing or of the wrong kind");
  ExpectRefused(b.Transpose(x, {1, 0}), Attr::kPermutation, Dims{1, 1}, "each dimension once");
  ExpectRefused(b.Broadcast(x, {2, 3, 4}, {0, 1}), Attr::kBroadcastDimensions, Dims{0, 2}, "shape");
  ExpectRefused(b.Pad(x, zero, {0, 1}, {0, 0}), Attr::kInteriorPadding, Dims{0, kHuge}, "shape");

  const Value* gather = b.CreateOne(Opcode::kGather, {x, b.Iota({kS32, {5}}, 0)}, {kF32, {5, 3}},
                                    {{Attr::kOffsetDims, Dims{1}},
                                     {Attr::kCollapsedSliceDims, Dims{0}},
                                     {Attr::kOperandBatchingDims, Dims()},
                                     {Attr::kStartIndicesBatchingDims, Dims()},
                                     {Attr::kStartIndexMap, Dims{0}},
                                     {Attr::kIndexVectorDim, int64_t{1}},
                                     {Attr::kSliceSizes, Dims{1, 3}}});
  ExpectRefused(gather, Attr::kSliceSizes, Dims{1, 4}, "larger than the array");
  ExpectRefused(gather, Attr::kSliceSizes, Dims{0, 3}, "slice size of 1");
  ExpectRefused(gather, Attr::kStartIndexMap, Dims{2}, "out of range");
}

TEST_F(IrTest, NestingIsLimited) {
  Block* inner = &block;
  for (int depth = 1; depth <= kMaxRegionDepth + 1; ++depth) {
    ASSERT_OK(Verify(block));
    ASSERT_OK(FromProto(ToProto(block)));
    Builder builder(*inner);
    inner = &builder.Create(Opcode::kCase, {builder.IntegerSplat({kS32, {}}, 0)}, {})
                 ->regions.emplace_back();
  }
  EXPECT_THAT(Verify(block), IsInvalid("nest more than"));
  EXPECT_THAT(FromProto(ToProto(block)), IsInvalid("nests regions"));
}

TEST_F(IrTest, DamagedProtosAreRefused) {
  block.results = {b.Unary(Opcode::kNegate, x)};
  const auto damaged = [&](auto damage) {
    proto::Block stored = ToProto(block);
    damage(stored);
    return FromProto(stored).status();
  };
  EXPECT_THAT(damaged([](auto& p) { p.mutable_ops(1)->set_operands(0, 2); }),
              IsInvalid("before it is defined"));
  EXPECT_THAT(damaged([](auto& p) { p.mutable_ops(1)->set_name("frob"); }),
              IsInvalid("unknown op frob"));
  EXPECT_THAT(damaged([](auto& p) { p.mutable_arguments(0)->set_type(99); }),
              IsInvalid("element type 99"));
  EXPECT_THAT(damaged([](auto& p) { p.mutable_arguments(0)->set_dims(0, -1); }),
              IsInvalid("negative"));
  EXPECT_THAT(damaged([](auto& p) {
                p.mutable_ops(0)->mutable_attributes(0)->mutable_literal()->set_data("x");
              }),
              IsInvalid("1 bytes for a literal of f32[]"));
}

TEST_F(IrTest, PrintsSmallConstantsAndElidesLargeOnes) {
  b.Constant(Literal::FromValues<uint8_t>({kS4, {2}}, std::vector<uint8_t>{0xF, 7}));
  b.Constant(Literal::FromValues<float>({kF32, {100}}, std::vector<float>(100)));
  const std::string text = Print(block, "m");
  EXPECT_THAT(text, HasSubstr("stablehlo.constant dense<[-1, 7]> : tensor<2xi4>"));
  EXPECT_THAT(text, HasSubstr("@tilerun.constant() {tilerun.elided} : () -> tensor<100xf32>"));
}

}  // namespace
}  // namespace tilerun::ir
