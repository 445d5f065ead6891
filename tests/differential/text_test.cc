// The parser reads back random programs, as they are before and after the passes.

#include <gtest/gtest.h>

#include <string>

#include "compiler/eval/evaluator.h"
#include "compiler/ir/parser.h"
#include "compiler/ir/printer.h"
#include "compiler/ir/text_syntax.h"
#include "compiler/ir/threshold.h"
#include "config/options.h"
#include "targets/cpu/pipeline.h"
#include "tests/differential/random_program.h"
#include "tests/status_matchers.h"

namespace tilerun::test {
namespace {

TEST(TextTest, AParsedProgramPrintsTheSameAndGivesTheSameResults) {
  config::Options options;
  options.set_engine(config::JIT);
  int checked = 0;
  for (uint64_t seed = 0; seed < 150; ++seed) {
    const ir::ScaledThresholds scaled(ThresholdDivisor(seed));
    TestProgram program = RandomProgram(seed, Sizes::kSmall);
    const auto check = [&](std::string_view stage, const ir::Block& main) {
      if (stage != "import" && stage != "remove-barriers") return absl::OkStatus();
      const std::string text = ir::Print(main, "random");
      if (text.find(ir::text::kElided) != std::string::npos) return absl::OkStatus();
      TILERUN_ASSIGN_OR_RETURN(const ir::Block parsed, ir::Parse(text));
      EXPECT_EQ(ir::Print(parsed, "random"), text) << "seed " << seed;
      ++checked;
      // Later stages may read arrays that were never written.
      if (stage != "import") return absl::OkStatus();
      TILERUN_ASSIGN_OR_RETURN(const auto expected, eval::Evaluate(main, program.arguments));
      TILERUN_ASSIGN_OR_RETURN(const auto results, eval::Evaluate(parsed, program.arguments));
      EXPECT_TRUE(results == expected) << "seed " << seed;
      return absl::OkStatus();
    };
    EXPECT_OK(compiler::RunPasses(cpu::Passes(config::WithDefaults(options), HostMachine()),
                                  program.module.main, check))
        << "seed " << seed;
  }
  EXPECT_GT(checked, 150);
}

}  // namespace
}  // namespace tilerun::test
