#pragma once

#include "absl/status/status.h"
#include "config/options.pb.h"
#include "driver/executor/executor.h"
#include "tests/differential/random_program.h"

namespace tilerun::test {

// Runs the program, and compares its results with what the evaluator makes of it unoptimised. The
// error shows the smallest program that still fails.
absl::Status CheckAgainstEvaluator(Executor& executor, config::Options options,
                                   const TestProgram& program);

}  // namespace tilerun::test
