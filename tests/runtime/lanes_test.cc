// The calls of different threads on one device.

#include <atomic>
#include <latch>
#include <thread>
#include <vector>

#include "tests/runtime/program_builder.h"

namespace tilerun::test {
namespace {

template <typename Work>
auto OnAnotherThread(Work work) {
  decltype(work()) result;
  std::thread([&] { result = work(); }).join();
  return result;
}

class Lanes : public testing::Test {
 protected:
  Lanes() {
    const Buffer x = held_builder_.Parameter(S32(4));
    const Buffer out = held_builder_.Result(S32(4));
    proto::Thunk wait = held_builder_.WaitFor(gate);
    *wait.add_outputs() = out.slice;
    held = held_builder_.Load({wait, Increment(x, out)}, {out});
  }
  ~Lanes() override { gate.Set(absl::OkStatus()); }

  static std::unique_ptr<Executable> AddOne(Use use) {
    ProgramBuilder b;
    const Buffer x = b.Parameter(S32(4), use);
    const Buffer out = use == Use::kOverwrite ? x : b.Result(S32(4));
    return b.Load({Increment(x, out)}, {out});
  }

 private:
  ProgramBuilder held_builder_;

 protected:
  const Event gate = Event::Pending();
  std::unique_ptr<Executable> held;  // Adds one, once `gate` opens.
  const std::shared_ptr<Executor> device = Open("tilecpu")[0];
  const TensorRef weights = Put(*device, Ints(4, 1));
};

TEST_F(Lanes, AnotherThreadsCallOnTheSameWeightsPassesAndOnesOwnDoesNot) {
  const auto add = AddOne(Use::kRead);
  const TensorRef slow = Call(*held, *device, {weights});
  const TensorRef own = Call(*add, *device, {weights});
  EXPECT_EQ(OnAnotherThread([&] { return Get(Call(*add, *device, {weights})); }), Ints(4, 2));
  EXPECT_FALSE(own->ready().IsReady());
  gate.Set(absl::OkStatus());
  EXPECT_EQ(Get(own), Ints(4, 2));
  EXPECT_TRUE(slow->ready().IsReady());
}

TEST_F(Lanes, ACallWaitsForAnotherThreadsResult) {
  const TensorRef slow = Call(*held, *device, {weights});
  const auto add = AddOne(Use::kOverwrite);
  const TensorRef next = OnAnotherThread([&] { return Call(*add, *device, {slow}); });
  EXPECT_FALSE(next->ready().IsReady());
  gate.Set(absl::OkStatus());
  EXPECT_EQ(Get(next), Ints(4, 3));
}

TEST_F(Lanes, ADonationWaitsForEveryThreadThatReadsAndThenOverwrites) {
  const std::byte* const address = weights->UnsafeAddress().value();
  const TensorRef first = Call(*held, *device, {weights});
  const TensorRef second = OnAnotherThread([&] { return Call(*held, *device, {weights}); });
  const auto update = AddOne(Use::kOverwrite);
  const TensorRef updated = OnAnotherThread([&] { return Call(*update, *device, {weights}); });
  EXPECT_FALSE(updated->ready().IsReady());
  gate.Set(absl::OkStatus());
  EXPECT_EQ(Get(updated), Ints(4, 2));
  EXPECT_EQ(updated->UnsafeAddress().value(), address);
  EXPECT_EQ(Get(first), Ints(4, 2));
  EXPECT_EQ(Get(second), Ints(4, 2));
}

TEST_F(Lanes, RunsThatOverlapHaveTemporariesOfTheirOwn) {
  constexpr int kThreads = 8;
  std::latch all(kThreads);
  ProgramBuilder b;
  const Buffer x = b.Parameter(S32(4));
  const Buffer kept = b.Temporary(S32(4));
  const Buffer out = b.Result(S32(4));
  proto::Thunk meet = b.Hook([&] { all.arrive_and_wait(); });
  *meet.add_outputs() = kept.slice;
  const auto program = b.Load({Increment(x, kept), meet, Increment(kept, out)}, {out});
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&, i] {
      EXPECT_EQ(Get(Call(*program, *device, {Put(*device, Ints(4, i))})), Ints(4, i + 2));
    });
  }
}

TEST_F(Lanes, SynchronizeAndManyThreadsWaitForAllRuns) {
  std::vector<TensorRef> results(100);
  std::atomic<int> launched = 0;
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (TensorRef& result : results) {
      threads.emplace_back([&] {
        result = Call(*held, *device, {weights});
        if (++launched == 32) gate.Set(absl::OkStatus());
      });
    }
  }
  ASSERT_OK(device->Synchronize());
  for (const TensorRef& result : results) EXPECT_EQ(Get(result), Ints(4, 2));
}

TEST_F(Lanes, TheSimulatorKeepsToLaunchOrder) {
  const std::shared_ptr<Executor> sim = Open("tilesim")[0];
  const TensorRef x = Put(*sim, Ints(4, 1));
  const auto add = AddOne(Use::kRead);
  const TensorRef slow = Call(*held, *sim, {x});
  const TensorRef other = OnAnotherThread([&] { return Call(*add, *sim, {x}); });
  EXPECT_FALSE(other->ready().IsReady());
  gate.Set(absl::OkStatus());
  EXPECT_EQ(Get(other), Ints(4, 2));
  EXPECT_TRUE(slow->ready().IsReady());
}

}  // namespace
}  // namespace tilerun::test
