// Running a list of thunks in other orders than its own. Internal to driver/.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "base/tasks/graph.h"
#include "driver/runtime/backoff.h"
#include "driver/runtime/estimate.h"
#include "driver/runtime/thunk_order.h"

namespace tilerun::runtime {

// Thunks that run side by side as far as their accesses allow. None of them keeps its place.
class ThunkGraph {
 public:
  // Nothing if, on that many threads, the list would do about as well. The thunks must outlive it.
  static std::optional<ThunkGraph> Plan(ThunkList thunks, std::span<const Estimate> estimates,
                                        int threads);

  // As the list, for a while, after short runs that gained nothing. It fails as the list would:
  // with the error of the earliest thunk that has one.
  absl::Status Execute(RunContext& run) const;

 private:
  absl::Status ExecuteGraph(RunContext& run, Backoff::Duration& work) const;

  ThunkList thunks_;
  tasks::Graph graph_;
  std::vector<std::vector<int>> strands_;  // For each node, the thunks that it runs in turn.
  std::unique_ptr<Backoff> backoff_ = std::make_unique<Backoff>();
};

// For the checking mode: runs them on this thread, in the order that `seed` picks among those that
// `order` allows.
absl::Status ExecuteShuffled(ThunkList thunks, const Predecessors& order, uint64_t seed,
                             RunContext& run);

}  // namespace tilerun::runtime
