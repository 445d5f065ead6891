// Who takes which task, and who is woken. The scheduler follows these rules with threads, and the
// replay with modelled workers.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace tilerun::tasks {

// How long an idle thread polls before it sleeps: enough to bridge the serial steps between two
// parallel kernels of a program.
inline constexpr std::chrono::microseconds kPatience{300};
// How long a worker leaves a loop to those that have a share of it, and its data in their caches.
inline constexpr std::chrono::microseconds kGrace{2};
// Threads beyond the number of CPUs can only take turns with the rest. So they hardly poll, and are
// woken only for a loop that has outlasted the system's time slice.
inline constexpr std::chrono::microseconds kLongLoop{4000};
inline constexpr std::chrono::microseconds kPatienceWithoutCpu{5};
// While fewer workers are awake than the open loops could use, a thread wakes this many, and leaves
// it to them to wake more.
inline constexpr int kWakesEach = 4;

// A loop's tasks in runs of nearly equal length, one for each thread that is expected. Threads have
// seats: 0 for those that are not workers. Share 0 is for the seat of the loop's caller, and the
// rest for the seats after it, so a thread meets the same data in one loop after another.
struct Shares {
  static Shares Of(int64_t tasks, int seats) {
    return {tasks, static_cast<int>(std::min<int64_t>(tasks, seats))};
  }

  int64_t Begin(int share) const { return tasks * share / count; }
  int64_t Size(int share) const { return Begin(share + 1) - Begin(share); }

  int64_t tasks = 0;
  int count = 0;
};

// Where a seat stands among those that work on a loop.
struct Place {
  int seat = 0;
  int caller_seat = 0;
  int seat_count = 1;

  int rank() const { return (seat - caller_seat + seat_count) % seat_count; }
  // If not, it waits for kGrace.
  bool IsExpected(int64_t tasks) const { return rank() < tasks; }

  // Calls visit(share) for its own share, for those of the seats behind the same cache, and for the
  // rest, until one call returns false.
  template <typename CacheOf, typename Visit>
  void ForEachShare(int share_count, CacheOf cache_of, Visit visit) const {
    const int home = rank() % share_count;
    if (!visit(home)) return;
    const int cache = cache_of(seat);
    // Steps of the golden ratio keep any number of thieves apart, each on a run of its own.
    const int first = rank() * 618 % 1000 * share_count / 1000;
    for (const bool near : {true, false}) {
      for (int step = 0; step < share_count; ++step) {
        const int share = (first + step) % share_count;
        if (share == home) continue;
        const bool is_near = cache_of((caller_seat + share) % seat_count) == cache;
        if (is_near == near && !visit(share)) return;
      }
    }
  }
};

}  // namespace tilerun::tasks
