// Internal to driver/ and targets/.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "base/aligned_bytes.h"
#include "driver/runtime/profile.h"
#include "driver/runtime/run_model.h"
#include "driver/runtime/thunk.h"

namespace tilerun::runtime {

// A thunk that counts trips or branches in each run, and adds the counts to its profile and model.
class CountingThunk : public Thunk {
 public:
  using Thunk::Thunk;

  void Initialize(RunContext& run) const final { std::fill_n(Counters(run), labels_.size(), 0); }

  void Cleanup(RunContext& run) const final {
    ModelledRun* const modelled = run.bindings().modelled.get();
    if (run.profile() == nullptr && modelled == nullptr) return;
    for (size_t i = 0; i < labels_.size(); ++i) {
      const Profile::BranchCount count = {labels_[i].op_id, labels_[i].branch, Counters(run)[i]};
      if (run.profile() != nullptr) run.profile()->branches.push_back(count);
      if (modelled != nullptr) modelled->Count(count);
    }
  }

 protected:
  void ReserveCounters(PrepareContext& context, std::vector<Profile::BranchCount> labels) {
    labels_ = std::move(labels);
    first_counter_ = context.counter_count;
    // A line apart, as loops that run side by side each write theirs on every trip.
    context.counter_count += static_cast<int>(labels_.size() + kAlignment / sizeof(int64_t));
    context.staged.push_back(this);
  }

  int64_t* Counters(RunContext& run) const { return run.counters() + first_counter_; }

 private:
  std::vector<Profile::BranchCount> labels_;
  int first_counter_ = 0;
};

}  // namespace tilerun::runtime
