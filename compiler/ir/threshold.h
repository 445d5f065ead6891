// The sizes at which passes and planners change their ways. They choose among ways that are all
// right, so tests may divide them, and then small programs take the paths of large ones.
#pragma once

#include <algorithm>
#include <atomic>

namespace tilerun::ir {

// Divides every Threshold while it lives. It is for tests: it acts on the whole process, so make
// and destroy it only while nothing compiles, and keep the executable cache out of it.
class ScaledThresholds {
 public:
  explicit ScaledThresholds(int divisor) : outer_(divisor_.exchange(divisor)) {}
  ~ScaledThresholds() { divisor_ = outer_; }
  ScaledThresholds(const ScaledThresholds&) = delete;
  ScaledThresholds& operator=(const ScaledThresholds&) = delete;

  static int divisor() { return divisor_.load(std::memory_order_relaxed); }

 private:
  static inline std::atomic<int> divisor_ = 1;
  int outer_;
};

// Reads as a T, which is `usual` but under ScaledThresholds, and never below `least`.
template <typename T>
class Threshold {
 public:
  explicit constexpr Threshold(T usual, T least = 1) : usual_(usual), least_(least) {}

  operator T() const {
    return std::max(usual_ / static_cast<T>(ScaledThresholds::divisor()), least_);
  }

 private:
  T usual_;
  T least_;
};

}  // namespace tilerun::ir
