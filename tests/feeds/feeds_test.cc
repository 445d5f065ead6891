#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <future>
#include <numeric>
#include <thread>
#include <vector>

#include "bench/soak_feeds.h"
#include "feeds/host_embedding.h"
#include "feeds/infeed.h"
#include "feeds/outfeed.h"

namespace tilerun::feeds {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::atomic<bool> kGoOn = false;

ElementSpec IntSpec() { return {"int", {sizeof(int)}}; }

template <typename T>
std::array<std::byte*, 1> LeafOf(T& value) {
  return {reinterpret_cast<std::byte*>(&value)};
}

std::vector<int> DequeueAll(Infeed& feed) {
  std::vector<int> values;
  for (int value = 0; feed.Dequeue(LeafOf(value), kGoOn).ok();) values.push_back(value);
  return values;
}

TEST(Soak, LosesNothing) {
  const absl::StatusOr<SoakReport> report = Soak(300'000, 1);
  ASSERT_TRUE(report.ok()) << report.status();
  EXPECT_GT(report->stalls, 0);
}

TEST(Ring, ReusesAlignedSlots) {
  Ring ring(std::array<int64_t, 2>{3, 5}, {.slots = 2, .elements_per_slot = 3});
  const Ring::Window first = ring.Reserve({});
  EXPECT_EQ(reinterpret_cast<uintptr_t>(ring.Address(first, 1)) % kAlignment, 0);
  ring.Commit(3);
  ring.Commit(ring.Reserve({}).count);
  EXPECT_EQ(ring.Reserve({}).count, 0);
  ring.Release(ring.Peek({}).count);
  EXPECT_EQ(ring.Reserve({}).slot, first.slot);
}

TEST(Infeed, GoesRoundItsArraysFromItsPosition) {
  std::array<int, 3> data = {10, 11, 12};
  for (const int64_t prefetch : {0, 1, 3}) {
    const auto feed =
        Infeed::Create("feed", IntSpec(), {prefetch, 2, 2}, ArraySource{{LeafOf(data)[0]}, 3, 7});
    EXPECT_THAT(DequeueAll(**feed), ElementsAre(12, 10, 11, 12, 10));
    EXPECT_EQ((*feed)->position(), 7);
  }
}

TEST(Infeed, DeliversWhatCameBeforeAnError) {
  const std::shared_ptr<Infeed> feed = *Infeed::Create("feed", IntSpec(), {});
  int value = 5;
  ASSERT_TRUE(feed->ring()->Push(LeafOf(value), {}));
  feed->ring()->Finish(absl::DataLossError("torn page"));
  EXPECT_THAT(DequeueAll(*feed), ElementsAre(5));
  EXPECT_THAT(feed->HasNext(kGoOn).status().ToString(), HasSubstr("DATA_LOSS"));
}

TEST(Infeed, ShowsItsWaitsAndLetsTheHostEndThem) {
  const std::shared_ptr<Infeed> feed = *Infeed::Create("feed", IntSpec(), {});
  const auto await_need = [&](Need need) {
    while (feed->wait().need != need) std::this_thread::yield();
  };
  int value = 5;
  auto taken = std::async(std::launch::async, [&] { return feed->Dequeue(LeafOf(value), kGoOn); });
  await_need(Need::kElement);
  feed->Interrupt();
  EXPECT_TRUE(absl::IsCancelled(taken.get()));

  auto has_next = std::async(std::launch::async, [&] { return feed->HasNext(kGoOn); });
  await_need(Need::kHasNext);
  feed->CutShort();
  EXPECT_FALSE(has_next.get().value());
  EXPECT_EQ(feed->wait().need, Need::kNothing);

  ASSERT_TRUE(feed->ring()->Push(LeafOf(value), {}));
  EXPECT_FALSE(feed->HasNext(kGoOn).value());
  feed->NoteLaunch();
  EXPECT_TRUE(feed->HasNext(kGoOn).value());
}

TEST(Infeed, LooksAheadForEachParticipantPastItsCapacity) {
  std::array<int, 3> data = {10, 11, 12};
  const auto call = std::make_shared<int>();
  for (const int64_t prefetch : {0, 1}) {
    const std::shared_ptr<Infeed> feed =
        *Infeed::Create("feed", IntSpec(), {prefetch, 1}, ArraySource{{LeafOf(data)[0]}, 3, 3});
    for (const int number : {0, 1, 2, 3, 0}) {
      EXPECT_EQ(feed->HasNextFor({call, number}, kGoOn).value(), number < 3);
    }
    EXPECT_EQ(feed->position(), 0);
    EXPECT_THAT(DequeueAll(*feed), ElementsAre(10, 11, 12));
  }
}

TEST(Infeed, EachCallSharesAnElementOfItsOwn) {
  std::array<int, 3> data = {10, 11, 12};
  const std::shared_ptr<Infeed> feed =
      *Infeed::Create("feed", IntSpec(), {}, ArraySource{{LeafOf(data)[0]}, 3, 3});
  const std::array calls = {std::make_shared<int>(), std::make_shared<int>()};
  std::vector<int> seen;
  const auto read = [&](Leaves element) { seen.push_back(*reinterpret_cast<int*>(element[0])); };
  for (const auto& [call, number] : {std::pair{0, 0}, {1, 0}, {0, 1}, {0, 0}, {1, 1}, {0, 1}}) {
    ASSERT_TRUE(feed->DequeueShared({calls[call], number}, read, kGoOn).ok());
  }
  EXPECT_THAT(seen, ElementsAre(10, 11, 10, 12, 11, 12));
}

TEST(Infeed, AWaitEndsOnCancellationAndOnClose) {
  const std::shared_ptr<Infeed> feed = *Infeed::Create("feed", IntSpec(), {});
  std::atomic<bool> cancelled = false;
  auto first = std::async(std::launch::async, [&] { return feed->HasNext(cancelled).status(); });
  auto second = std::async(std::launch::async, [&] { return feed->HasNext(kGoOn).status(); });
  EXPECT_EQ(first.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  cancelled = true;
  EXPECT_TRUE(absl::IsCancelled(first.get()));
  feed->Close();
  EXPECT_TRUE(absl::IsFailedPrecondition(second.get()));
}

TEST(Infeed, ConcurrentRunsShareItsElements) {
  std::vector<int> data(20'000);
  std::iota(data.begin(), data.end(), 0);
  const std::shared_ptr<Infeed> feed =
      *Infeed::Create("feed", IntSpec(), {.io_batch = 16},
                      ArraySource{{LeafOf(data[0])[0]}, std::ssize(data), std::ssize(data)});
  auto other = std::async(std::launch::async, [&] { return DequeueAll(*feed); });
  std::vector<int> all;
  std::ranges::merge(DequeueAll(*feed), other.get(), std::back_inserter(all));
  EXPECT_EQ(all, data);
}

TEST(Outfeed, HoldsItsCapacityWhereverItsQueueStarts) {
  constexpr int kCapacity = 100;
  Outfeed feed("feed", {.capacity_bytes = kCapacity * sizeof(int), .timeout = {}});
  ASSERT_TRUE(feed.Accept(IntSpec()).ok());
  std::array<int, 2 * kCapacity> taken = {};
  int value = 0;
  for (int round = 0; round < 20; ++round) {
    while (feed.Enqueue(LeafOf(value), kGoOn).ok()) ++value;
    EXPECT_GE(feed.stats().queued, kCapacity);
    EXPECT_EQ(feed.Take(LeafOf(taken), 1), 1);
    EXPECT_EQ(taken[0], round);
  }
}

TEST(Outfeed, TheLastElementOnlyMovesForward) {
  constexpr int kLast = 20'000;
  Outfeed feed("feed", {.last_only = true});
  auto device = std::async(std::launch::async, [&] {
    absl::Status status = feed.Accept(IntSpec());
    for (int value = 1; value <= kLast; ++value) status.Update(feed.Enqueue(LeafOf(value), kGoOn));
    return status;
  });
  for (int seen = 0, value = 0; seen < kLast; seen = value) {
    ASSERT_GT(feed.Await(kForever), 0);
    ASSERT_EQ(feed.Take(LeafOf(value), 1), 1);
    ASSERT_GT(value, seen);
  }
  EXPECT_TRUE(device.get().ok());
}

TEST(HostEmbedding, ABadIndexChangesNothing) {
  std::array<float, 2> rows = {1, 2};
  HostEmbedding table("table", {LeafOf(rows)[0], 2, {"f32", {4}}, ElementType::kF32}, false);
  const std::array<int32_t, 2> indices = {0, 2};
  EXPECT_TRUE(absl::IsOutOfRange(table.Update(indices, LeafOf(rows)[0], kGoOn)));
  EXPECT_THAT(rows, ElementsAre(1, 2));
}

}  // namespace
}  // namespace tilerun::feeds
