#include "base/tasks/graph.h"

#include <gmock/gmock.h>

#include <cstdint>
#include <latch>
#include <random>
#include <stdexcept>
#include <thread>
#include <vector>

#include "base/tasks/scheduler.h"

namespace tilerun::tasks {
namespace {

// Each node mixes the values of its predecessors, in a loop of its own.
class RandomGraph {
 public:
  explicit RandomGraph(uint64_t seed) {
    std::mt19937_64 random(seed);
    const uint64_t one_in = 2 + random() % 30;
    before_.resize(random() % 80);
    for (int node = 0; node < size(); ++node) {
      for (int earlier = 0; earlier < node; ++earlier) {
        if (random() % one_in == 0) before_[node].push_back(earlier);
      }
      graph.Add(before_[node], /*is_light=*/random() % 3 == 0);
    }
  }

  int size() const { return static_cast<int>(before_.size()); }

  void Compute(Scheduler& scheduler, int node, std::vector<uint64_t>& values) const {
    std::vector<uint64_t> terms(before_[node].size());
    scheduler.ParallelFor(std::ssize(terms),
                          [&](int64_t i) { terms[i] = values[before_[node][i]]; });
    values[node] += node + 1;
    for (const uint64_t term : terms) values[node] = values[node] * 1'000'003 + term;
  }

  Graph graph;

 private:
  std::vector<std::vector<int>> before_;
};

class Graphs : public testing::TestWithParam<int> {
 protected:
  Scheduler scheduler{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(, Graphs, testing::Values(1, 3, 8, 64));

TEST_P(Graphs, MatchSerialOrderForTwoCallersAtOnce) {
  Scheduler alone(1);
  const auto check = [&](uint64_t first_seed) {
    for (uint64_t seed = first_seed; seed < 100; seed += 2) {
      const RandomGraph random(seed);
      std::vector<uint64_t> expected(random.size());
      for (int node = 0; node < random.size(); ++node) random.Compute(alone, node, expected);
      std::vector<uint64_t> values(random.size());
      random.graph.RunOn(scheduler, [&](int node) { random.Compute(scheduler, node, values); });
      ASSERT_EQ(values, expected) << "seed " << seed;
    }
  };
  const std::jthread other(check, 1);
  check(0);
}

TEST_P(Graphs, GiveEachReadyNodeAThread) {
  Graph graph;
  const int first = graph.Add({}, false);
  for (int i = 0; i < GetParam(); ++i) graph.Add({first}, false);
  std::latch all(GetParam());
  graph.RunOn(scheduler, [&](int node) {
    if (node != first) all.arrive_and_wait();
  });
}

TEST_P(Graphs, StopAtAnExceptionAndRunAgain) {
  Graph graph;
  for (int node = 0; node < 40; ++node) {
    graph.Add(node < 4 ? std::vector<int>() : std::vector{node - 4}, false);
  }
  std::vector<int> runs(40);
  const auto fail = [&](int node) {
    if (node == 9) throw std::runtime_error("node");
    ++runs[node];
  };
  EXPECT_THROW(graph.RunOn(scheduler, fail), std::runtime_error);
  EXPECT_EQ(runs[13], 0);
  runs.assign(40, 0);
  graph.RunOn(scheduler, [&](int node) { ++runs[node]; });
  EXPECT_THAT(runs, testing::Each(1));
}

TEST(Graph, LightNodesStayOnTheirThread) {
  Scheduler scheduler(8);
  Graph graph;
  for (int node = 0; node < 50; ++node) graph.Add({}, /*is_light=*/node > 0);
  std::vector<std::thread::id> threads(50);
  graph.RunOn(scheduler, [&](int node) { threads[node] = std::this_thread::get_id(); });
  EXPECT_THAT(threads, testing::Each(threads[0]));
}

}  // namespace
}  // namespace tilerun::tasks
