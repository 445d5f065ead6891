#include "base/tasks/scheduler.h"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <latch>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <vector>

#include "base/scratch.h"
#include "base/tasks/parallel.h"
#include "base/tasks/siblings.h"

namespace tilerun::tasks {
namespace {

using testing::Each;
using testing::ElementsAre;

void AwaitSleep(const Scheduler& scheduler) {
  while (scheduler.AwakeWorkers() > 0) std::this_thread::sleep_for(kPatience);
}

// Ends only if `count` threads take a task each.
void Meet(Scheduler& scheduler, int count) {
  std::latch all(count);
  scheduler.ParallelFor(count, [&](int64_t) { all.arrive_and_wait(); });
}

class AnyThreads : public testing::TestWithParam<int> {
 protected:
  Scheduler scheduler{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(, AnyThreads, testing::Values(1, 3, 8, 64));

TEST_P(AnyThreads, RunsEachTaskOnce) {
  for (int count = 0; count < 300; ++count) {
    std::vector<int> runs(count);
    scheduler.ParallelFor(count, [&](int64_t i) { ++runs[i]; });
    ASSERT_THAT(runs, Each(1)) << count;
  }
}

TEST_P(AnyThreads, ServesNestedLoopsOfCompetingCallers) {
  const auto call = [&](int first_count) {
    for (int count = first_count; count < 60; count += 4) {
      std::vector<int> sums(count);
      scheduler.ParallelFor(count, [&](int64_t i) {
        const Scratch<int> own(10);  // A join must not lend it to another task.
        scheduler.ParallelFor(10, [&](int64_t j) {
          const Scratch<int> inner(10);
          scheduler.ParallelFor(10, [&](int64_t k) { inner[k] = static_cast<int>(i); });
          own[j] = std::reduce(inner.data(), inner.data() + 10);
        });
        sums[i] = std::reduce(own.data(), own.data() + 10);
      });
      for (int i = 0; i < count; ++i) ASSERT_EQ(sums[i], 100 * i);
    }
  };
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int caller = 0; caller < 4; ++caller) callers.emplace_back(call, caller);
}

TEST_P(AnyThreads, NestsMoreLoopsThanItCanOpen) {
  std::atomic<int> leaves = 0;
  const auto descend = [&](auto& self, int depth) -> void {
    scheduler.ParallelFor(2, [&](int64_t i) {
      if (i == 0 && depth > 0) return self(self, depth - 1);
      ++leaves;
    });
  };
  descend(descend, 100);
  EXPECT_EQ(leaves, 102);
}

TEST_P(AnyThreads, RethrowsOnTheCallerAndStaysUsable) {
  const auto fail_inside = [&](int64_t i) {
    scheduler.ParallelFor(5, [&](int64_t j) {
      if (i % 7 == 3 && j == 4) throw std::runtime_error("task");
    });
  };
  EXPECT_THROW(scheduler.ParallelFor(50, fail_inside), std::runtime_error);
  Meet(scheduler, GetParam());
}

TEST_P(AnyThreads, WakesEveryWorkerFromSleep) {
  for (int round = 0; round < 3; ++round) {
    Meet(scheduler, GetParam());
    AwaitSleep(scheduler);
  }
}

TEST_P(AnyThreads, RunsTheTasksThatTasksAdd) {
  std::atomic<int> begun = 0;
  scheduler.RunGrowing(2, [&](Scheduler::Add add) {
    if (++begun <= 500) add(2);
  });
  EXPECT_EQ(begun, 1002);
  Meet(scheduler, GetParam());
}

TEST_P(AnyThreads, FlushesSubnormalsInTasksOnly) {
  volatile float smallest_normal = std::numeric_limits<float>::min();
  scheduler.ParallelFor(100, [&](int64_t) { EXPECT_EQ(smallest_normal / 2, 0.0F); });
  EXPECT_GT(smallest_normal / 2, 0.0F);
}

TEST_P(AnyThreads, AForkedChildDoesItsLoopsAlone) {
  Meet(scheduler, GetParam());
  std::atomic<bool> forked = false;
  std::jthread other([&] {
    while (!forked) scheduler.ParallelFor(100, [](int64_t) {});
  });
  const pid_t child = fork();
  if (child == 0) {
    int total = 0;
    scheduler.ParallelFor(100, [&](int64_t) { ++total; });
    _exit(total);
  }
  forked = true;
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 100);
}

// The least of some tries, since a worker that is just falling asleep may see a loop by itself.
int WorkersWokenBy(Scheduler& scheduler, int tasks, int threads_to_meet) {
  int least = scheduler.thread_count();
  for (int attempt = 0; attempt < 10; ++attempt) {
    AwaitSleep(scheduler);
    std::atomic<int> begun = 0;
    std::latch all(threads_to_meet);
    scheduler.ParallelFor(tasks, [&](int64_t) {
      const int number = begun++;
      if (number < threads_to_meet) all.arrive_and_wait();
      if (number == 0) least = std::min(least, scheduler.AwakeWorkers());
    });
  }
  return least;
}

TEST(Scheduler, WakesOnlyAsManyAsThereAreTasks) {
  Scheduler scheduler(64);
  Meet(scheduler, 64);
  EXPECT_LE(WorkersWokenBy(scheduler, 3, 3), 2);
}

TEST(Scheduler, WakesMoreThreadsThanCpusOnlyForALongLoop) {
  Scheduler scheduler(8, /*cpu_count=*/2);
  Meet(scheduler, 2);
  EXPECT_LE(WorkersWokenBy(scheduler, 100, 2), 1);
  std::atomic<int> begun = 0;
  std::latch all(4);
  scheduler.ParallelFor(6, [&](int64_t) {
    if (begun++ >= 2) return all.arrive_and_wait();
    std::this_thread::sleep_for(2 * kLongLoop);
  });
}

TEST(Scheduler, NestedLoopsGetTheFreeWorkers) {
  Scheduler scheduler(8);
  std::latch all(8);
  scheduler.ParallelFor(
      2, [&](int64_t) { scheduler.ParallelFor(4, [&](int64_t) { all.arrive_and_wait(); }); });
}

TEST(Scheduler, ConcurrentCallersShareTheWorkers) {
  Scheduler scheduler(8);
  std::latch all(8);
  const auto call = [&] { scheduler.ParallelFor(4, [&](int64_t) { all.arrive_and_wait(); }); };
  const std::jthread other(call);
  call();
}

TEST(Scheduler, ASleepingCallerHelpsWithALoopInItsOwn) {
  Scheduler scheduler(2);
  const std::thread::id caller = std::this_thread::get_id();
  std::latch both(2);
  scheduler.ParallelFor(2, [&](int64_t) {
    both.arrive_and_wait();
    if (std::this_thread::get_id() == caller) return;
    std::this_thread::sleep_for(10 * kPatience);
    Meet(scheduler, 2);
  });
}

TEST(Scheduler, AWorkerGivesWayToABusyThreadAndComesBack) {
  Scheduler scheduler(2);
  Meet(scheduler, 2);
  AwaitSleep(scheduler);
  std::latch is_busy(1);
  std::latch may_rest(1);
  const std::jthread other([&] {
    scheduler.SetBusy(true);
    is_busy.count_down();
    may_rest.wait();
    scheduler.SetBusy(false);
  });
  is_busy.wait();
  scheduler.ParallelFor(100, [&](int64_t) { EXPECT_EQ(scheduler.AwakeWorkers(), 0); });
  std::latch both(2);
  scheduler.ParallelFor(2, [&](int64_t task) {
    if (task == 0) may_rest.count_down();
    both.arrive_and_wait();
  });
}

TEST(Policy, AThreadStartsOnItsOwnShareAndThenStaysBehindItsCache) {
  std::vector<int> order;
  const auto cache_of = [](int seat) { return seat / 2 % 2; };  // Siblings are four apart.
  Place{.seat = 1, .seat_count = 8}.ForEachShare(8, cache_of, [&](int share) {
    order.push_back(share);
    return true;
  });
  EXPECT_THAT(order, ElementsAre(1, 4, 5, 0, 6, 7, 2, 3));
}

TEST(Siblings, ATaskIsCutForItsShareOfTheThreads) {
  const int all = ThreadCount();
  {
    const ScopedSiblings two(2);
    EXPECT_EQ(ThreadCount(), all);
    const ScopedSiblings many(int64_t{2} * all);
    EXPECT_EQ(ThreadCount(), 1);
  }
  EXPECT_EQ(ThreadCount(), all);
}

}  // namespace
}  // namespace tilerun::tasks
