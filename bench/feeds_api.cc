// The C functions behind tilerun_bench/feeds.py. Each returns null, or an error that lasts until
// the thread's next call.

#include <chrono>
#include <string>

#include "base/export.h"
#include "base/status.h"
#include "bench/measure_feeds.h"
#include "bench/soak_feeds.h"

namespace tilerun::feeds {
namespace {

template <typename Result>
const char* Deliver(Result* destination, const auto& measure) {
  thread_local std::string error;
  const absl::StatusOr<Result> result = CatchAll(measure);
  if (!result.ok()) return (error = result.status().ToString()).c_str();
  *destination = *result;
  return nullptr;
}

}  // namespace

extern "C" {

TILERUN_API const char* tilerun_feeds_measure(int transport, int64_t bytes, int feed_count,
                                              double seconds, Measurement* result) {
  const auto duration =
      std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
  return Deliver(result, [&] {
    return Measure(static_cast<Transport>(transport), bytes, feed_count, duration);
  });
}

TILERUN_API const char* tilerun_feeds_soak(int64_t elements, uint64_t seed, SoakReport* report) {
  return Deliver(report, [&] { return Soak(elements, seed); });
}

}  // extern "C"
}  // namespace tilerun::feeds
