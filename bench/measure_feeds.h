// Measures how fast elements pass from one thread to another.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "feeds/ring.h"

namespace tilerun::feeds {

enum class Transport : uint8_t {
  kMemcpy,      // One copy on one thread.
  kInfeed,      // With its default queue.
  kBoostQueue,  // A bare spsc_queue of bytes, of the same capacity, that never sleeps.
  kMutexQueue,  // A ring of the same capacity under a mutex, with condition variables.
};

struct Measurement {
  double elements_per_second = 0;
  // From the start of a push into an empty queue to the end of its pop.
  double median_seconds = 0;
  double p99_seconds = 0;
};

// `feeds` threads each send elements of `bytes` through a queue of their own, and the caller takes
// from the queues in turn, as a program would. It takes about `duration`.
absl::StatusOr<Measurement> Measure(Transport transport, int64_t bytes, int feeds,
                                    Duration duration);

}  // namespace tilerun::feeds
