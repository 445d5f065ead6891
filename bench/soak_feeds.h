// A stress test that users can run on their own machines.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"

namespace tilerun::feeds {

struct SoakReport {
  int64_t rounds = 0;
  int64_t stalls = 0;
  int64_t cancels = 0;  // Calls that a cancellation ended.
};

// Sends `elements` numbered, checksummed elements through an infeed, a device thread and an
// outfeed, in rounds with random queue sizes, stalls and cancellations. An element that is lost,
// repeated, reordered or damaged is DATA_LOSS.
absl::StatusOr<SoakReport> Soak(int64_t elements, uint64_t seed);

}  // namespace tilerun::feeds
