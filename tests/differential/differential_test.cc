// Runs random programs through the compiler and the runtime, and compares each with what the
// evaluator makes of it unoptimised. TILERUN_TEST_SEEDS=first-last chooses other seeds.

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "absl/strings/str_format.h"
#include "compiler/ir/threshold.h"
#include "driver/builtin_platforms.h"
#include "driver/executor/platform.h"
#include "tests/differential/check.h"
#include "tests/differential/random_program.h"
#include "tests/seeds.h"
#include "tests/status_matchers.h"

namespace tilerun::test {
namespace {

// Wrong generated code may well crash, and then this is all that says where.
std::array<char, 64> crash_note;

void ReportCrash(int signal) {
  std::ignore = write(STDERR_FILENO, crash_note.data(), std::strlen(crash_note.data()));
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void CheckSeeds(const char* usual_seeds, Sizes sizes) {
  ASSERT_OK_AND_ASSIGN(const auto seeds, test::Seeds(usual_seeds));

  RegisterBuiltinPlatforms();
  ASSERT_OK_AND_ASSIGN(const Platform* platform, FindPlatform("tilecpu"));
  ASSERT_OK_AND_ASSIGN(const auto executors, platform->CreateExecutors({}));
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT})
    std::signal(signal, ReportCrash);

  for (uint64_t seed = seeds.first; seed <= seeds.second; ++seed) {
    absl::SNPrintF(crash_note.data(), crash_note.size(), "crashed on seed %d\n", seed);
    const ir::ScaledThresholds scaled(sizes == Sizes::kSmall ? ThresholdDivisor(seed) : 1);
    const TestProgram program = RandomProgram(seed, sizes);
    for (const config::Engine engine : {config::EVALUATOR, config::JIT, config::AUTO}) {
      config::Options options;
      options.set_engine(engine);
      const absl::Status status = CheckAgainstEvaluator(*executors[0], options, program);
      if (status.ok()) continue;
      ADD_FAILURE() << "seed " << seed << ", engine " << config::Engine_Name(engine) << ": "
                    << status.message();
      break;
    }
  }
}

TEST(DifferentialTest, CompiledProgramsAgreeWithTheEvaluator) { CheckSeeds("0-199", Sizes::kAny); }

TEST(DifferentialTest, TheyAgreeWithScaledThresholds) { CheckSeeds("200-349", Sizes::kSmall); }

}  // namespace
}  // namespace tilerun::test
