// Thunks that run side by side. CMake runs this suite with several numbers of threads.

#include "driver/runtime/thunk_graph.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <latch>
#include <random>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "base/tasks/parallel.h"
#include "base/tasks/thread_count.h"
#include "base/usable_cpus.h"
#include "driver/runtime/check_races.h"
#include "driver/runtime/sequence_thunk.h"
#include "tests/runtime/program_builder.h"

namespace tilerun::test {
namespace {

// A thunk on this many elements is worth another thread.
constexpr int kLong = 1 << 16;

const bool kHasThreads = [] {
  const char* const threads = std::getenv("TILERUN_TEST_THREADS");
  return threads != nullptr && ChooseThreadCount(std::stoi(threads));
}();

Buffer Part(Buffer whole, int64_t first, int64_t count) {
  whole.slice.set_offset(4 * first);
  whole.slice.set_size(4 * count);
  return whole;
}

proto::Thunk Writing(const Buffer& output, proto::Thunk thunk) {
  *thunk.add_outputs() = output.slice;
  return thunk;
}

config::Options Checking(uint64_t seed) {
  config::Options options;
  options.mutable_checking()->set_enabled(true);
  options.mutable_checking()->set_seed(seed);
  return options;
}

// Copies, fills and increments on parts of one array that overlap in any way.
Steps RandomSteps(uint64_t seed, const Buffer& memory, Ints& values) {
  std::mt19937_64 random(seed);
  Steps steps;
  while (steps.size() < 40) {
    const auto count = static_cast<int64_t>(1 + random() % (random() % 3 == 0 ? 100 : kLong));
    const auto from = static_cast<int64_t>(random() % (values.size() - count));
    const auto to = static_cast<int64_t>(random() % (values.size() - count));
    if (std::abs(from - to) < count) continue;
    const Buffer source = Part(memory, from, count);
    const Buffer target = Part(memory, to, count);
    const uint64_t kind = random() % 8;
    steps.push_back(kind == 0   ? Memset(target, std::string(1, '\0'))
                    : kind == 1 ? Copy(source, target)
                                : Increment(source, target, kind == 2 ? 5 : 1));
    for (int64_t i = 0; i < count; ++i) {
      values[to + i] = kind == 0 ? 0 : values[from + i] + (kind == 1 ? 0 : 1);
    }
  }
  return steps;
}

TEST(ThunkGraphs, RandomOnesMatchTheirLists) {
  for (uint64_t seed = 0; seed < 8; ++seed) {
    Ints start(8 * kLong);
    for (int i = 0; i < std::ssize(start); ++i) start[i] = i * 64;
    Ints expected = start;
    ProgramBuilder b;
    const Buffer memory = b.Parameter(S32(std::ssize(start)), Use::kOverwrite);
    const auto program = b.Load(RandomSteps(seed, memory, expected), {memory});
    for (const config::Options& options : {config::Options(), Checking(seed)}) {
      const auto device = Open("tilecpu", 1, options)[0];
      EXPECT_TRUE(Get(Call(*program, *device, {Put(*device, start)})) == expected) << seed;
    }
  }
}

class LongThunks : public testing::Test {
 protected:
  void SetUp() override {
    if (at_once == 1) GTEST_SKIP() << "one thread runs lists";
  }

  // It calls `hook`, and is estimated to take long.
  proto::Thunk Long(std::function<void()> hook) {
    return Writing(b.Result(S32(4 * kLong)), b.Hook(std::move(hook)));
  }

  absl::Status Run(const Steps& steps, const std::string& platform = "tilecpu") {
    return TryLaunch(*b.Load(steps, {}), *Open(platform)[0], {})->done.Await();
  }

  const int at_once = std::min({ThreadCount(), AllowedCpuCount(), 8});
  ProgramBuilder b;
};

TEST_F(LongThunks, RunAtOnce) {
  std::latch all(at_once);
  Steps steps;
  for (int i = 0; i < at_once; ++i) {
    steps.push_back(Long([&] { all.arrive_and_wait(); }));
  }
  EXPECT_OK(Run(steps));
}

TEST_F(LongThunks, StayAListIfTheyAreShortOrWideOrSimulated) {
  std::vector<std::thread::id> threads;
  std::vector<int> order;
  const auto note = [&](int number) {
    return [&, number] {
      std::this_thread::sleep_for(std::chrono::milliseconds(2 - number % 2));
      threads.push_back(std::this_thread::get_id());
      order.push_back(number);
    };
  };
  EXPECT_OK(Run({b.Hook(note(0)), b.Hook(note(1))}));
  Steps wide = {Long(note(2)), Long(note(3))};
  for (proto::Thunk& thunk : wide) thunk.mutable_kernel()->set_task_count(1024);
  EXPECT_OK(Run(wide));
  EXPECT_THAT(threads, testing::Each(std::this_thread::get_id()));
  EXPECT_OK(Run({Long(note(4)), Long(note(5))}, "tilesim"));
  EXPECT_THAT(order, testing::ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST_F(LongThunks, AFailureStopsWhatFollowsItAndWaitsForWhatRuns) {
  const Buffer failed = b.Result(S32(4 * kLong));
  bool has_ended = false;
  const proto::Thunk slow = Long([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    has_ended = true;
  });
  const proto::Thunk never = Writing(failed, b.Hook([] { ADD_FAILURE(); }));
  EXPECT_THAT(Run({slow, Writing(failed, Fail()), never}), FailsWith(Code::kInternal, "callee"));
  EXPECT_TRUE(has_ended);
}

TEST_F(LongThunks, AreCancelledTogether) {
  b.program().mutable_cost()->set_has_unbounded_loop(true);
  const Buffer trips = b.Parameter(S32(1));
  std::latch both(2);
  Steps loops;
  for (int i = 0; i < 2; ++i) {
    proto::Thunk& loop = loops.emplace_back(Step({trips}, {b.Result(S32(4 * kLong))}));
    loop.mutable_compiled_loop()->set_symbol("Repeat");
    loop.mutable_compiled_loop()->add_counters();
    *loop.mutable_compiled_loop()->add_callees() = b.Hook([&both, is_first = true]() mutable {
      if (std::exchange(is_first, false)) both.count_down();
    });
  }
  const auto device = Open("tilecpu")[0];
  const Event done = TryLaunch(*b.Load(loops, {}), *device, {Put(*device, {-1})})->done;
  both.wait();
  const auto now = std::chrono::steady_clock::now();
  EXPECT_EQ(device->CancelRuns({now, now}).cancelled, 1);
  EXPECT_THAT(done.Await(), FailsWith(Code::kCancelled, "cancelled"));
}

TEST(ThunkGraphs, AreTriedLessOftenWhileShortRunsGainNothing) {
  using std::chrono::microseconds;
  runtime::Backoff backoff;
  const auto skips_after = [&](int length, int work) {
    backoff.NoteGraph(microseconds(length), microseconds(work));
    int skips = 0;
    while (backoff.Skips()) ++skips;
    return skips;
  };
  for (const int skips : {0, 0, 1, 3, 7, 15, 31, 63, 63}) EXPECT_EQ(skips_after(500, 505), skips);
  backoff.NoteGraph(microseconds(500), microseconds(500));
  backoff.NoteList(microseconds(50'000));
  EXPECT_FALSE(backoff.Skips());
  EXPECT_EQ(skips_after(500, 900), 0);
  for (int run = 0; run < 5; ++run) EXPECT_EQ(skips_after(50'000, 50'000), 0);
}

TEST(ThunkGraphs, TheCheckingModeTriesTheOrderThatItsSeedPicks) {
  ProgramBuilder b;
  std::string order;
  const Buffer shared = b.Temporary(S32(1));
  const auto program =
      b.Load({Writing(shared, b.Hook([&] { order += 'a'; })), b.Hook([&] { order += 'b'; }),
              Writing(shared, b.Hook([&] { order += 'c'; }))},
             {});
  const auto order_of = [&](uint64_t seed) {
    EXPECT_OK(TryLaunch(*program, *Open("tilecpu", 1, Checking(seed))[0], {})->done.Await());
    return std::exchange(order, "");
  };
  std::set<std::string> orders;
  for (uint64_t seed = 0; seed < 20; ++seed) orders.insert(order_of(seed));
  EXPECT_THAT(orders, testing::ElementsAre("abc", "acb", "bac"));
  EXPECT_EQ(order_of(7), order_of(7));
}

TEST(ThunkGraphs, TheRaceCheckerFindsAMissingEdge) {
  runtime::Thunks thunks;
  for (const int64_t offset : {0, 4, 6}) {
    thunks.push_back(runtime::MakeSequenceThunk({.kind = "write", .outputs = {{3, offset, 5}}}));
  }
  EXPECT_EQ(runtime::OrderByAccesses(thunks), (runtime::Predecessors{{}, {0}, {1}}));
  EXPECT_OK(runtime::CheckOrder(thunks, {{}, {0}, {1}}));
  EXPECT_THAT(runtime::CheckOrder(thunks, {{}, {0}, {0}}),
              FailsWith(Code::kInternal, "may race with write for allocation 3"));
}

}  // namespace
}  // namespace tilerun::test
