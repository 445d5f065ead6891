#include "base/tasks/replay.h"

#include <gmock/gmock.h>

#include <thread>
#include <vector>

#include "base/tasks/parallel.h"
#include "base/tasks/trace.h"

namespace tilerun::tasks {
namespace {

using testing::SizeIs;

// A second's work, and then `count` of `task`.
Trace Loop(int count, const Trace& task) { return {{1, std::vector(count, task)}, {0}}; }

TEST(Replay, SharesALoopAsFarAsItHasTasks) {
  Trace trace = Loop(8, {{1}});
  trace[0].label = "serial";
  EXPECT_EQ(Replay(trace, 1, {}).seconds, 9);
  EXPECT_EQ(Replay(trace, 3, {}).seconds, 4);
  const Replayed wide = Replay(trace, 64, {});
  EXPECT_EQ(wide.seconds, 2);
  EXPECT_EQ(wide.work_seconds, 9);
  EXPECT_EQ(wide.idle.at("serial"), 63.0 / 128);
  EXPECT_EQ(wide.idle.at(""), 56.0 / 128);
}

TEST(Replay, GivesNestedLoopsTheFreeThreads) {
  EXPECT_NEAR(Replay(Loop(2, Loop(4, {{1}})), 8, {}).seconds, 3, 1e-4);
}

TEST(Replay, ChargesForWakingOnlyAfterALongPause) {
  const ThreadCosts costs = {.hand_off = 1e-6, .waking = 5e-6, .rising = 50e-6};
  Trace trace = Loop(2, {{100e-6}});
  EXPECT_NEAR(Replay(trace, 2, costs).seconds, 1 + 50e-6 + 100e-6 + 1e-6, 1e-9);
  trace[0].seconds = 0;
  EXPECT_NEAR(Replay(trace, 2, costs).seconds, 1e-6 + 100e-6 + 1e-6, 1e-9);
}

TEST(Replay, FollowsAGraphsLongestPath) {
  Graph diamond;
  diamond.Add({}, false);
  diamond.Add({0}, false);
  diamond.Add({0}, false);
  diamond.Add({1, 2}, false);
  const Trace trace = {{0, {{{1}}, {{2}}, Loop(3, {{4}}), {{8}}}, diamond}};
  EXPECT_EQ(Replay(trace, 1, {}).seconds, 24);
  EXPECT_NEAR(Replay(trace, 4, {}).seconds, 14, 1e-4);
}

TEST(Trace, HasEachLoopAndGraphInItsPlace) {
  Graph pair;
  pair.Add({}, false);
  pair.Add({}, false);
  const std::thread::id caller = std::this_thread::get_id();
  BeginTrace();
  ParallelFor(1, [](int64_t) {});
  pair.Run([&](int node) {
    ParallelFor(3 + node, [&](int64_t) { EXPECT_EQ(std::this_thread::get_id(), caller); });
  });
  const Trace trace = EndTrace();
  ASSERT_THAT(trace, SizeIs(2));
  ASSERT_THAT(trace[0].tasks, SizeIs(2));
  EXPECT_TRUE(trace[0].graph.has_value());
  EXPECT_THAT(trace[0].tasks[1][0].tasks, SizeIs(4));
  EXPECT_THAT(EndTrace(), SizeIs(0));
}

TEST(Trace, PassesALabelOnToTasks) {
  BeginTrace();
  RunLabelled([] { return "kernel"; }, [] { ParallelFor(2, [](int64_t) {}); });
  const Trace trace = EndTrace();
  ASSERT_THAT(trace, SizeIs(4));
  EXPECT_EQ(trace[1].tasks.at(1).at(0).label, "kernel");
  EXPECT_EQ(trace[3].label, "");
}

}  // namespace
}  // namespace tilerun::tasks
