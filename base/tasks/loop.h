// The shared state of one parallel loop. Internal to base/tasks.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/tasks/policy.h"

namespace tilerun::tasks {

// Two lines, since CPUs fetch lines in pairs.
inline constexpr size_t kApart = 128;

// All that a thread needs to claim a loop's tasks, in one word.
struct Notice {
  static constexpr int64_t kMaxTasks = (1 << 24) - 1;

  bool operator==(const Notice&) const = default;

  uint64_t tasks : 24 = 0;
  uint64_t grows : 1 = 0;  // Its tasks may add more.
  uint64_t turn : 39 = 0;  // Tells apart the loops that use one Loop.
};

// It serves one loop after another and outlives them all, so a thread may look at it at any time,
// and a caller never waits for threads that got no task. Opening it writes no share, and ends are
// counted in two levels, so neither costs more with more threads.
class Loop {
 public:
  // Only the caller, which has the Loop to itself until HasEnded.
  void Reserve(int seat_count) {
    if (!claims_.empty()) return;
    blocks_ = std::vector<Block>(seat_count / kSharesInBlock + 1);
    claims_ = std::vector<Claims>(seat_count);
  }
  Notice Open(int64_t tasks, bool grows) {
    Notice notice = notice_.load(std::memory_order_relaxed);
    ++notice.turn;
    notice.grows = grows ? 1 : 0;
    notice.tasks = tasks;
    left_.store(tasks, std::memory_order_relaxed);
    notice_.store(notice);
    return notice;
  }

  // Only a task of a loop that grows.
  void Add(int64_t tasks) {
    left_ += tasks;
    Notice notice = notice_.load();
    Notice grown;
    do {
      grown = notice;
      grown.tasks += tasks;
    } while (!notice_.compare_exchange_weak(notice, grown));
  }

  Notice notice() const { return notice_.load(); }
  bool HasEnded() const { return left_.load() == 0; }

  // The next task of a share. Until that is counted by End, the loop of `notice` stays open.
  std::optional<int64_t> Claim(Notice notice, const Shares& shares, int share) {
    std::atomic<Notice>& claims = claims_[share].taken;
    for (Notice taken = claims.load(std::memory_order_acquire);;) {
      // A word of another turn is an old one, unless `notice` itself is old.
      const bool is_begun = taken.turn == notice.turn;
      if (!is_begun && notice_.load().turn != notice.turn) return std::nullopt;
      const int64_t next = is_begun ? static_cast<int64_t>(taken.tasks) : 0;
      if (next >= shares.Size(share)) return std::nullopt;
      Notice more = notice;
      more.tasks = next + 1;
      if (claims.compare_exchange_weak(taken, more)) return shares.Begin(share) + next;
    }
  }

  // Counts `tasks` of a share as ended, and returns whether they were the loop's last.
  bool End(const Shares& shares, int share, int64_t tasks) {
    if (shares.count > kSharesInBlock) {
      const int first = share - share % kSharesInBlock;
      const int64_t all =
          shares.Begin(std::min(first + kSharesInBlock, shares.count)) - shares.Begin(first);
      std::atomic<int64_t>& ended = blocks_[share / kSharesInBlock].ended;
      if (ended.fetch_add(tasks) + tasks < all) return false;
      ended.store(0, std::memory_order_relaxed);
      tasks = all;
    }
    return (left_ -= tasks) == 0;
  }

  static constexpr int kSharesInBlock = 8;

  // The caller sets these before Open. They share the notice's line, and so come with it.
  struct Job;
  alignas(kApart) Job* job = nullptr;  // Read it only between Claim and End.
  std::atomic<uint64_t> lineage = 0;   // A bit for this Loop, and for each that it is nested in.
  std::atomic<int> caller_seat = 0;

 private:
  struct alignas(kApart) Claims {
    std::atomic<Notice> taken;  // `tasks` counts those claimed in that turn.
  };
  struct alignas(kApart) Block {
    std::atomic<int64_t> ended = 0;
  };

  std::atomic<Notice> notice_;
  std::vector<Claims> claims_;  // By share.
  std::vector<Block> blocks_;
  alignas(kApart) std::atomic<int64_t> left_ = 0;
};

}  // namespace tilerun::tasks
