// The tasks of a piece of work and their times, for the replay.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/tasks/graph.h"

namespace tilerun::tasks {

// Some work on one thread, and then a loop or a graph, unless it has no tasks.
struct Stage;
using Trace = std::vector<Stage>;
struct Stage {
  double seconds = 0;
  std::vector<Trace> tasks;
  std::optional<Graph> graph;
  std::string_view label;  // Of the work, for the life of the process.
};

// Between these two, the process runs every task on its caller's thread, one loop at a time, and
// times it. Work is still cut for ThreadCount() threads. Any thread may call.
void BeginTrace();
Trace EndTrace();

// For ParallelFor and Graph, which pass on their work if this is so.
bool IsTracing();
void RunTraced(int64_t count, const Graph* graph, absl::FunctionRef<void(int64_t)> task);

// Gives a label to what is traced of `work`. The time of `label` is left out.
void RunLabelled(absl::FunctionRef<std::string()> label, absl::FunctionRef<void()> work);

}  // namespace tilerun::tasks
