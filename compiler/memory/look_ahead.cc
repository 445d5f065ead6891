#include "compiler/memory/look_ahead.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <set>
#include <utility>

namespace tilerun::memory {
namespace {

// Tried at each step: the first ready nodes of the block, and those that the latest steps touched.
constexpr size_t kOldestTried = 8;
constexpr size_t kLatestTried = 8;
// A trial follows no more of a node's edges.
constexpr size_t kMaxEdges = 32;

class LookAhead {
 public:
  LookAhead(const MemoryGraph& graph, int depth)
      : nodes_(graph.nodes()), arrays_(graph.arrays()), depth_(depth), done_(nodes_.size()) {
    for (const MemoryGraph::Array& array : arrays_) {
      readers_left_.push_back(std::ssize(array.readers) + array.is_result);
    }
    for (int id = 0; id < std::ssize(nodes_); ++id) {
      waits_for_.push_back(std::ssize(nodes_[id].before));
      if (nodes_[id].before.empty()) ready_.insert(id);
    }
  }

  std::vector<int> Run() {
    std::vector<int> order;
    while (!ready_.empty()) {
      std::pair best(std::numeric_limits<int64_t>::max(), 0);
      for (const int id : Candidates()) best = std::min(best, {LeastGrowthFrom(id), id});
      order.push_back(best.second);
      Take(best.second);
    }
    return order;
  }

 private:
  static auto Few(const std::vector<int>& edges) { return edges | std::views::take(kMaxEdges); }

  std::vector<int> Candidates() {
    std::vector<int> tried;
    for (; !latest_.empty() && tried.size() < kLatestTried; latest_.pop_back()) {
      const int id = latest_.back();
      if (!done_[id] && std::ranges::count(tried, id) == 0) tried.push_back(id);
    }
    latest_.insert(latest_.end(), tried.rbegin(), tried.rend());
    for (const int id : ready_ | std::views::take(kOldestTried)) {
      if (std::ranges::count(tried, id) == 0) tried.push_back(id);
    }
    // Nothing is gained by putting off a node that needs no more memory.
    const auto free = std::ranges::find_if(tried, [this](int id) { return Growth(id) <= 0; });
    return free == tried.end() ? tried : std::vector{*free};
  }

  // How many more bytes are alive after the node, if it runs now.
  int64_t Growth(int id) const {
    int64_t growth = 0;
    for (const int array : Few(nodes_[id].writes)) {
      if (readers_left_[array] > 0) growth += arrays_[array].bytes;
    }
    for (const int array : Few(nodes_[id].reads)) {
      if (readers_left_[array] == 1) growth -= arrays_[array].bytes;
    }
    return growth;
  }

  // Runs the node on trial, then the best of those that it makes ready, and so on.
  int64_t LeastGrowthFrom(int first) {
    std::vector<int> frontier = {first};
    std::vector<int> tried;
    int64_t growth = 0;
    int64_t least = std::numeric_limits<int64_t>::max();
    while (!frontier.empty() && std::ssize(tried) < depth_) {
      const auto next = std::ranges::min_element(frontier, {}, [&](int id) { return Growth(id); });
      const int id = tried.emplace_back(*next);
      frontier.erase(next);
      growth += Growth(id);
      least = std::min(least, growth);
      for (const int array : Few(nodes_[id].reads)) --readers_left_[array];
      for (const int later : Few(nodes_[id].after)) {
        if (--waits_for_[later] == 0) frontier.push_back(later);
      }
    }
    for (const int id : tried) {
      for (const int array : Few(nodes_[id].reads)) ++readers_left_[array];
      for (const int later : Few(nodes_[id].after)) ++waits_for_[later];
    }
    return least;
  }

  void Take(int id) {
    ready_.erase(id);
    done_[id] = true;
    for (const int later : std::views::reverse(nodes_[id].after)) {
      if (--waits_for_[later] > 0) continue;
      ready_.insert(later);
      latest_.push_back(later);
    }
    for (const int array : nodes_[id].reads) {
      if (--readers_left_[array] != 1) continue;
      // Its last reader would now free it.
      for (const int reader : arrays_[array].readers) {
        if (ready_.contains(reader)) latest_.push_back(reader);
      }
    }
  }

  const std::vector<MemoryGraph::Node>& nodes_;
  const std::vector<MemoryGraph::Array>& arrays_;
  const int depth_;
  std::vector<int64_t> readers_left_;  // By array.
  std::vector<int64_t> waits_for_;     // By node.
  std::vector<bool> done_;
  std::set<int> ready_;
  std::vector<int> latest_;  // Each is ready or done.
};

}  // namespace

std::vector<int> LookAheadOrder(const MemoryGraph& graph, int depth) {
  return LookAhead(graph, depth).Run();
}

}  // namespace tilerun::memory
