#include "base/tasks/topology.h"

#include <gmock/gmock.h>
#include <sched.h>

#include <numeric>
#include <thread>
#include <vector>

namespace tilerun::tasks {
namespace {

using testing::Each;
using testing::ElementsAre;

// CPUs 0 to 3 are behind the first cache, and are two cores.
constexpr const char* kFourCaches = "package:2 l3:2 core:2 pu:2";

std::vector<int> CpusBelow(int end) {
  std::vector<int> cpus(end);
  std::iota(cpus.begin(), cpus.end(), 0);
  return cpus;
}

std::vector<int> FirstCpus(const std::vector<Seat>& seats) {
  std::vector<int> first;
  first.reserve(seats.size());
  for (const Seat& seat : seats) first.push_back(seat.cpus.at(0));
  return first;
}

TEST(Seats, FillEveryCoreBeforeASiblingStartingAtTheCallersCache) {
  const std::vector<Seat> seats = SeatsOn(kFourCaches, CpusBelow(16), /*own_cpu=*/9, 11);
  EXPECT_THAT(FirstCpus(seats), ElementsAre(8, 8, 12, 12, 0, 0, 4, 4, 8, 8, 12));
  EXPECT_EQ(seats[2], (Seat{.cache = 1, .cpus = {12, 13, 14, 15}}));
}

TEST(Seats, KeepToTheAffinityMaskAndGoRoundAgain) {
  const std::vector<Seat> seats = SeatsOn(kFourCaches, {2, 3, 13}, /*own_cpu=*/2, 5);
  EXPECT_THAT(FirstCpus(seats), ElementsAre(2, 13, 2, 2, 13));
  EXPECT_THAT(seats[0].cpus, ElementsAre(2, 3));
}

TEST(Seats, PartTheNodesOfMemoryBehindOneCache) {
  const char* const machine = "package:1 l3:1 group:2 [numa] core:2 pu:1";
  EXPECT_THAT(FirstCpus(SeatsOn(machine, CpusBelow(4), 0, 4)), ElementsAre(0, 0, 2, 2));
}

TEST(Seats, AreLeftToTheSystemWhereThereIsNothingToGain) {
  EXPECT_THAT(SeatsOn(kFourCaches, CpusBelow(16), 0, /*count=*/7), Each(Seat()));
  EXPECT_THAT(SeatsOn("package:1 l3:1 core:4 pu:2", CpusBelow(8), 0, 8), Each(Seat()));
  EXPECT_THAT(SeatsOn("package:1 core:4 l3:1 pu:1", CpusBelow(4), 0, 2), Each(Seat()));
  EXPECT_THAT(SeatsOn("no machine", CpusBelow(8), 0, 8), Each(Seat()));
}

TEST(Seats, AreFoundOnThisMachine) {
  EXPECT_EQ(SeatsOn(nullptr, CpusBelow(CPU_SETSIZE), 0, 1000).size(), 1000U);
  std::jthread([] {
    const int cpu = sched_getcpu();
    MoveThisThreadTo({.cpus = {cpu}});
    cpu_set_t mask;
    ASSERT_EQ(sched_getaffinity(0, sizeof(mask), &mask), 0);
    EXPECT_EQ(CPU_COUNT(&mask), 1);
  }).join();
}

}  // namespace
}  // namespace tilerun::tasks
