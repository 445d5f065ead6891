#include "base/tasks/graph.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <mutex>
#include <queue>
#include <utility>

#include "base/tasks/scheduler.h"

namespace tilerun::tasks {
namespace {

// One run of a graph. Each task of its growing loop takes up one offered node.
class GraphRun {
 public:
  GraphRun(const std::vector<Graph::Node>& nodes, absl::FunctionRef<void(int)> task)
      : nodes_(nodes), task_(task), ended_before_(nodes.size()) {}

  void Work(Scheduler::Add add) {
    ReadyNodes ready;
    const auto release = [&](int node) {
      if (const int spare = ready.Keep(node, nodes_[node].is_light); spare >= 0) {
        Offer(spare);
        add(1);
      }
    };
    if (const int offered = TakeOffer(); offered >= 0) {
      release(offered);
    } else {
      for (int node = 0; node < std::ssize(nodes_); ++node) {
        if (nodes_[node].predecessor_count == 0) release(node);
      }
    }
    for (int node = ready.Take(); node >= 0; node = ready.Take()) {
      task_(node);
      for (const int next : nodes_[node].successors) {
        if (++ended_before_[next] == nodes_[next].predecessor_count) release(next);
      }
    }
  }

 private:
  void Offer(int node) {
    const std::scoped_lock lock(mutex_);
    offers_.push(node);
  }

  // The earliest. Only the first task finds none.
  int TakeOffer() {
    const std::scoped_lock lock(mutex_);
    if (offers_.empty()) return -1;
    const int node = offers_.top();
    offers_.pop();
    return node;
  }

  const std::vector<Graph::Node>& nodes_;
  const absl::FunctionRef<void(int)> task_;
  std::vector<std::atomic<int>> ended_before_;
  std::mutex mutex_;  // Guards the next.
  std::priority_queue<int, std::vector<int>, std::greater<>> offers_;
};

}  // namespace

int Graph::Add(const std::vector<int>& predecessors, bool is_light) {
  const int node = static_cast<int>(nodes_.size());
  nodes_.push_back(
      {.predecessor_count = static_cast<int>(predecessors.size()), .is_light = is_light});
  for (const int earlier : predecessors) nodes_[earlier].successors.push_back(node);
  return node;
}

void Graph::RunOn(Scheduler& scheduler, absl::FunctionRef<void(int)> task) const {
  GraphRun run(nodes_, task);
  scheduler.RunGrowing(1, [&](Scheduler::Add add) { run.Work(add); });
}

int ReadyNodes::Keep(int node, bool is_light) {
  if (is_light) {
    light_.push_back(node);
    return -1;
  }
  if (heavy_ < 0) return std::exchange(heavy_, node);
  return std::max(std::exchange(heavy_, std::min(heavy_, node)), node);
}

int ReadyNodes::Take() {
  if (light_.empty()) return std::exchange(heavy_, -1);
  const int node = light_.back();
  light_.pop_back();
  return node;
}

}  // namespace tilerun::tasks
