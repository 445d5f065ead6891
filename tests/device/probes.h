// Third platforms whose kernels are the evaluator, so that they can take any op.
#pragma once

#include <atomic>
#include <string>

#include "driver/executor/platform.h"

namespace tilerun::test {

// It takes and fuses about one op in `every`, and with 0 has no target. Its option `fail_at` may be
// "lower", "load", "launch" or "synchronize".
Platform ProbePlatform(const std::string& name, int64_t every, bool host_can_use_addresses);

struct ProbeCounts {
  std::atomic<int> lowered = 0;
  std::atomic<int> launched = 0;
};
inline ProbeCounts probe_counts;

}  // namespace tilerun::test
