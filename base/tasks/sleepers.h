// Internal to base/tasks.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <vector>

namespace tilerun::tasks {

// Numbered threads that may sleep, and are woken one by one. It has no lock, which a fork could
// leave held. Any thread may call.
class Sleepers {
 public:
  explicit Sleepers(int count) : asleep_(count / kBits + 1), bells_(count) {}

  // Sleeps until woken, unless `has_work` holds. Whoever makes it hold, and then looks for
  // sleepers, either finds this one or is seen by it.
  template <typename HasWork>
  void Sleep(int number, HasWork has_work) {
    const uint32_t rings = bells_[number].load();
    asleep_[number / kBits] |= BitOf(number);
    if (!has_work()) bells_[number].wait(rings);
    asleep_[number / kBits] &= ~BitOf(number);
  }

  // Returns whether it was asleep.
  bool Wake(int number) {
    std::atomic<uint64_t>& word = asleep_[number / kBits];
    if ((word.load() & BitOf(number)) == 0) return false;
    if ((word.fetch_and(~BitOf(number)) & BitOf(number)) == 0) return false;
    ++bells_[number];
    bells_[number].notify_one();
    return true;
  }

  // Of the numbers below 64, those whose bits are set.
  void WakeAmong(uint64_t numbers) {
    for (numbers &= asleep_[0].load(); numbers != 0; numbers &= numbers - 1) {
      Wake(std::countr_zero(numbers));
    }
  }

  // The lowest number that is asleep, or else one past all.
  int First() const {
    int first = 0;
    for (const std::atomic<uint64_t>& word : asleep_) {
      const int awake = std::countr_zero(word.load());
      first += awake;
      if (awake < kBits) break;
    }
    return first;
  }

  // Of the numbers below `end`.
  int CountBelow(int end) const {
    int count = 0;
    for (int first = 0; first < end; first += kBits) {
      const int unwanted = std::max(first + kBits - end, 0);
      count += std::popcount(asleep_[first / kBits].load() << unwanted);
    }
    return count;
  }

 private:
  static constexpr int kBits = 64;
  static uint64_t BitOf(int number) { return uint64_t{1} << (number % kBits); }

  std::vector<std::atomic<uint64_t>> asleep_;
  std::vector<std::atomic<uint32_t>> bells_;
};

}  // namespace tilerun::tasks
