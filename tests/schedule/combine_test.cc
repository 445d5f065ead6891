// Combine runs only on the copy that is planned, so no run of a program would show a wrong value.

#include "targets/sim/plan/combine.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "compiler/eval/evaluator.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/verifier.h"
#include "tests/status_matchers.h"

namespace tilerun::tiles {
namespace {

using ir::Attr;
using ir::Opcode;
using ir::Value;

class CombineTest : public testing::Test {
 protected:
  // Its elements count up from `first`.
  Value* Array(const Dims& dims, int first) {
    const Shape flat{ElementType::kS32, {Product(dims)}};
    Value* offset = b_.IntegerSplat(flat, first);
    return b_.Reshape(b_.Binary(Opcode::kAdd, b_.Iota(flat, 0), offset), dims);
  }

  Value* BatchedDot(Value* x, Value* y) {
    return b_.CreateOne(Opcode::kDotGeneral, {x, y},
                        x->shape.WithDims({2, x->shape.dims[1], y->shape.dims[2]}),
                        {{Attr::kLhsBatchingDimensions, Dims{0}},
                         {Attr::kRhsBatchingDimensions, Dims{0}},
                         {Attr::kLhsContractingDimensions, Dims{2}},
                         {Attr::kRhsContractingDimensions, Dims{1}}});
  }

  Value* Columns(Value* table, Value* indices) {
    const int64_t rows = table->shape.dims[0];
    return b_.CreateOne(Opcode::kGather, {table, indices},
                        table->shape.WithDims({rows, indices->shape.dims[0]}),
                        {{Attr::kIndexVectorDim, int64_t{1}},
                         {Attr::kCollapsedSliceDims, Dims{1}},
                         {Attr::kOffsetDims, Dims{0}},
                         {Attr::kOperandBatchingDims, Dims{}},
                         {Attr::kSliceSizes, Dims{rows, 1}},
                         {Attr::kStartIndexMap, Dims{1}},
                         {Attr::kStartIndicesBatchingDims, Dims{}}});
  }

  void ExpectLeft(int count, Opcode opcode, const ir::Values& results) {
    block_.results = results;
    ASSERT_OK_AND_ASSIGN(const auto expected, eval::Evaluate(block_, {}));
    config::Options options;
    options.mutable_sim()->set_combine_products(true);
    options.mutable_sim()->set_combine_lookups(true);
    Combine(block_, options);
    ir::RemoveDeadOps(block_);
    ASSERT_OK(ir::Verify(block_));
    EXPECT_EQ(std::ranges::count(block_.ops, opcode, &ir::Op::opcode), count);
    ASSERT_OK_AND_ASSIGN(const auto actual, eval::Evaluate(block_, {}));
    EXPECT_TRUE(actual == expected);
  }

  ir::Block block_;
  ir::Builder b_{block_};
};

TEST_F(CombineTest, ProductsThatShareEitherOperand) {
  Value* x = Array({2, 3, 4}, 1);
  ExpectLeft(2, Opcode::kDotGeneral,
             {BatchedDot(x, Array({2, 4, 5}, 2)), BatchedDot(Array({2, 6, 3}, 3), x),
              BatchedDot(x, Array({2, 4, 1}, 4)), BatchedDot(Array({2, 2, 3}, 5), x)});
}

TEST_F(CombineTest, NotAProductThatNeedsTheOther) {
  Value* x = Array({2, 3, 3}, 1);
  Value* inner = b_.Unary(Opcode::kNegate, BatchedDot(x, Array({2, 3, 3}, 2)));
  ExpectLeft(2, Opcode::kDotGeneral, {BatchedDot(x, inner)});
}

TEST_F(CombineTest, LookupsInOneTable) {
  Value* table = Array({3, 9}, 0);
  ExpectLeft(1, Opcode::kGather, {Columns(table, Array({2}, 6)), Columns(table, Array({4}, 1))});
}

}  // namespace
}  // namespace tilerun::tiles
