// Internal to driver/.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>

namespace tilerun::runtime {

// Learns from a graph's runs whether it pays. Estimates may be wrong, and cores may be taken, and
// then waking a worker only slows a short run. Any thread may call; a race costs at most a try.
class Backoff {
 public:
  using Duration = std::chrono::nanoseconds;

  // Whether the next run should be the list.
  bool Skips() {
    return skips_left_.load(std::memory_order_relaxed) > 0 && skips_left_.fetch_sub(1) > 0;
  }

  // `work` is the time of all its threads together.
  void NoteGraph(Duration length, Duration work) {
    const bool has_paid = work - length >= std::max(kLeastGain, length / 20) || length > kLong;
    pause_ = has_paid ? 0 : std::min(2 * pause_ + 1, kLongestPause);
    skips_left_ = pause_ / 4;  // A few misses are forgiven, as a first run's workers are cold.
  }

  // The arguments may have made the work longer.
  void NoteList(Duration length) {
    if (length > kLong) skips_left_ = 0;
  }

 private:
  static constexpr Duration kLeastGain = std::chrono::microseconds(15);
  static constexpr Duration kLong = std::chrono::milliseconds(3);
  static constexpr int kLongestPause = 255;

  std::atomic<int> pause_ = 0;
  std::atomic<int> skips_left_ = 0;
};

}  // namespace tilerun::runtime
