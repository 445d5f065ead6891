#include "driver/runtime/sequence_thunk.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "base/status.h"
#include "base/tasks/parallel.h"
#include "driver/executor/executor_core.h"
#include "driver/runtime/check_races.h"
#include "driver/runtime/thunk_graph.h"

namespace tilerun::runtime {
namespace {

// Calls `visit` with each thunk that keeps its place, and with each stretch of others between them.
template <typename Visit>
void ForEachStretch(ThunkList thunks, Visit visit) {
  const auto keeps_its_place = [](const auto& thunk) { return KeepsItsPlace(*thunk); };
  while (!thunks.empty()) {
    const size_t free = std::ranges::find_if(thunks, keeps_its_place) - thunks.begin();
    const size_t length = std::max<size_t>(free, 1);
    visit(thunks.first(length));
    thunks = thunks.subspan(length);
  }
}

class SequenceThunk final : public Thunk {
 public:
  using Thunk::Thunk;

  absl::Status Prepare(PrepareContext&) override {
    if (nested().size() < 2 || ThreadCount() == 1) return absl::OkStatus();
    ForEachStretch(nested(), [&](ThunkList thunks) {
      planned_.push_back({thunks});
      if (thunks.size() < 2) return;
      std::vector<Estimate> estimates;
      for (const auto& thunk : thunks) estimates.push_back(EstimateOf(*thunk));
      planned_.back().graph = ThunkGraph::Plan(thunks, estimates, ThreadCount());
    });
    if (std::ranges::none_of(planned_, [](const Planned& p) { return p.graph.has_value(); })) {
      planned_.clear();
    }
    return absl::OkStatus();
  }

  bool IsStraightLine() const override { return true; }

 private:
  struct Planned {
    ThunkList thunks;
    std::optional<ThunkGraph> graph;
  };
  struct Checked {
    ThunkList thunks;
    Predecessors order;
  };

  absl::Status Perform(RunContext& run) const override {
    if (!run.may_reorder()) return ExecuteInOrder(nested(), run);
    if (run.core().is_checking()) return ExecuteChecked(run);
    if (planned_.empty()) return ExecuteInOrder(nested(), run);
    for (const auto& [thunks, graph] : planned_) {
      TILERUN_RETURN_IF_ERROR(graph ? graph->Execute(run) : ExecuteInOrder(thunks, run));
    }
    return absl::OkStatus();
  }

  absl::Status ExecuteInOrder(ThunkList thunks, RunContext& run) const {
    for (const std::unique_ptr<Thunk>& thunk : thunks) {
      if (run.IsCancelled()) return RunCancelled();
      TILERUN_RETURN_IF_ERROR(RunNested(*thunk, run));
    }
    return absl::OkStatus();
  }

  // In any order that a graph could take, on any number of threads.
  absl::Status ExecuteChecked(RunContext& run) const {
    std::call_once(checked_once_, [&] {
      ForEachStretch(nested(), [&](ThunkList thunks) {
        checked_.push_back({thunks, OrderByAccesses(thunks)});
        races_.Update(CheckOrder(thunks, checked_.back().order));
      });
    });
    TILERUN_RETURN_IF_ERROR(races_);
    const uint64_t seed = run.core().checking_seed();
    for (const auto& [thunks, order] : checked_) {
      TILERUN_RETURN_IF_ERROR(thunks.size() == 1 ? ExecuteInOrder(thunks, run)
                                                 : ExecuteShuffled(thunks, order, seed, run));
    }
    return absl::OkStatus();
  }

  std::vector<Planned> planned_;  // Empty if none has a graph.

  mutable std::once_flag checked_once_;  // Sets the next two.
  mutable std::vector<Checked> checked_;
  mutable absl::Status races_;
};

}  // namespace

std::unique_ptr<Thunk> MakeSequenceThunk(ThunkInfo info) {
  return std::make_unique<SequenceThunk>(std::move(info));
}

}  // namespace tilerun::runtime
