// The reader of bytecode. tests/python/test_import.py covers the meaning of each op.

#include <gtest/gtest.h>

#include <fstream>
#include <iterator>
#include <random>
#include <string>
#include <vector>

#include "compiler/eval/evaluator.h"
#include "compiler/frontend/expand/refusal.h"
#include "compiler/frontend/mlir/mlir_import.h"
#include "compiler/frontend/mlir/size_budget.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/printer.h"
#include "compiler/ir/serialize.h"
#include "tests/status_matchers.h"

namespace tilerun::frontend {
namespace {

using absl::StatusCode;
using test::FailsWith;
using testing::ElementsAre;
using testing::HasSubstr;

std::string Sample() {
  std::ifstream file(SAMPLE_PATH, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

Literal Floats(Dims dims, const std::vector<float>& values) {
  return Literal::FromValues<float>({ElementType::kF32, std::move(dims)}, values);
}

void ExpectSampleResults(const ir::Block& main) {
  const std::vector<Literal> arguments = {Floats({3}, {1, 3, 2}), Floats({}, {20})};
  ASSERT_OK_AND_ASSIGN(const auto results, eval::Evaluate(main, arguments));
  EXPECT_THAT(results, ElementsAre(Floats({3}, {4, 12, 8}), Floats({2}, {3, 2})));
}

TEST(Import, KeepsTheMeaningAndTheSignature) {
  ASSERT_OK_AND_ASSIGN(const ir::Module module, ImportMlirBytecode(Sample()));
  ExpectSampleResults(module.main);
  EXPECT_EQ(module.name, "sample");
  EXPECT_TRUE(module.donations[0].donated);
  EXPECT_EQ(module.donations[0].result, 0);
  EXPECT_FALSE(module.donations[1].donated);
  EXPECT_THAT(module.parameter_memory_kinds, ElementsAre("", "pinned_host"));
  EXPECT_THAT(module.result_memory_kinds, ElementsAre("", "unpinned_host"));
}

TEST(Import, PassesCapturedValuesAndCopiesSplats) {
  ASSERT_OK_AND_ASSIGN(const ir::Module module, ImportMlirBytecode(Sample()));
  EXPECT_EQ(module.main.results[0]->producer->operands, ir::ArgumentsOf(module.main));
}

TEST(Import, GivesInlinedOpsTheCallersLine) {
  ASSERT_OK_AND_ASSIGN(const ir::Module module, ImportMlirBytecode(Sample()));
  EXPECT_THAT(ir::Print(module.main, module.name),
              HasSubstr(R"(loc("jit(f)/jit(sum)/reduce_sum"("model.py":7:3)))"));
}

TEST(Import, SurvivesAProto) {
  ASSERT_OK_AND_ASSIGN(const ir::Module module, ImportMlirBytecode(Sample()));
  ASSERT_OK_AND_ASSIGN(const ir::Block restored, ir::FromProto(ir::ToProto(module.main)));
  ExpectSampleResults(restored);
}

TEST(Import, NamesOtherFormats) {
  EXPECT_THAT(ImportMlirBytecode("module {}"),
              FailsWith(StatusCode::kInvalidArgument, "not MLIR bytecode"));
  std::string newer = Sample();
  newer[4] += 2;
  EXPECT_THAT(ImportMlirBytecode(newer), FailsWith(StatusCode::kUnimplemented, "version 7"));
}

TEST(SizeBudget, CountsEachOpOnceWithItsAttributes) {
  ir::Block block;
  const auto add_op = [&] {
    ir::Builder(block).Create(ir::Opcode::kUndefined, {}, {}, {{ir::Attr::kPadding, Dims(1000)}});
  };
  SizeBudget budget(20'000);
  add_op();
  add_op();
  for (int times = 0; times < 3; ++times) EXPECT_NO_THROW(budget.ChargeNewOps(block));
  add_op();
  EXPECT_THROW(budget.ChargeNewOps(block), Refusal);
}

TEST(Import, RefusesEveryTruncation) {
  const std::string sample = Sample();
  for (size_t size = 0; size < sample.size(); ++size) {
    EXPECT_EQ(ImportMlirBytecode(sample.substr(0, size)).status().code(),
              StatusCode::kInvalidArgument)
        << size;
  }
}

TEST(Import, RefusesOrVerifiesDamagedBytes) {
  const std::string sample = Sample();
  int refused = 0;
  for (int seed = 0; seed < 5000; ++seed) {
    std::minstd_rand random(seed + 1);
    std::string damaged = sample;
    for (int flips = 1 + seed % 3; flips > 0; --flips) {
      char& byte = damaged[random() % damaged.size()];
      byte = static_cast<char>(byte ^ (seed % 2 == 0 ? 1 << random() % 8 : random()));
    }
    const absl::StatusOr<ir::Module> module = ImportMlirBytecode(damaged);
    ASSERT_NE(module.status().code(), StatusCode::kInternal) << "seed " << seed << module.status();
    refused += module.ok() ? 0 : 1;
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace tilerun::frontend
