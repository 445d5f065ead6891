#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"

namespace tilerun::tasks {

class Scheduler;

// Tasks, some of which must follow others.
class Graph {
 public:
  struct Node {
    std::vector<int> successors;
    int predecessor_count = 0;
    bool is_light = false;  // It takes less time than handing it to another thread.
  };

  // Returns the new node's number. It follows `predecessors`, which are distinct earlier nodes.
  int Add(const std::vector<int>& predecessors, bool is_light);

  const std::vector<Node>& nodes() const { return nodes_; }

  // Calls `task` with each node's number, as ParallelFor would. Any number of threads may call.
  void Run(absl::FunctionRef<void(int)> task) const;
  void RunOn(Scheduler& scheduler, absl::FunctionRef<void(int)> task) const;

 private:
  std::vector<Node> nodes_;
};

// The nodes that one thread has made ready. It runs the light ones and the first of the others,
// whose inputs are in its cache, and offers the rest to other threads.
class ReadyNodes {
 public:
  // Returns a node to offer, or -1.
  int Keep(int node, bool is_light);
  // Returns -1 if none is left.
  int Take();

 private:
  std::vector<int> light_;
  int heavy_ = -1;
};

}  // namespace tilerun::tasks
