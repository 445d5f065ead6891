// Random programs give on each device what the evaluator gives. TILERUN_TEST_SEEDS=first-last
// chooses other seeds.

#include "tests/differential/check.h"
#include "tests/executor/every_device.h"
#include "tests/seeds.h"

namespace tilerun::test {
namespace {

TILERUN_ON_EVERY_DEVICE(Programs);

TEST_P(Programs, AgreeWithTheEvaluator) {
  ASSERT_OK_AND_ASSIGN(const auto seeds, Seeds("0-199"));
  for (uint64_t seed = seeds.first; seed <= seeds.second; ++seed) {
    const absl::Status status =
        CheckAgainstEvaluator(device(), {}, RandomProgram(seed, Sizes::kSmall));
    ASSERT_TRUE(status.ok()) << "seed " << seed << ": " << status.message();
  }
}

}  // namespace
}  // namespace tilerun::test
