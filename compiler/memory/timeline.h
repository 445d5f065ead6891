// When each buffer of a plan is in use.
#pragma once

#include <vector>

#include "compiler/memory/plan.h"

namespace tilerun::memory {

// Moments count the steps in the order in which they stand. A step with regions has one before
// them and one after.
class Timeline {
 public:
  struct Life {
    int first = -1;  // -1 for a buffer that is empty or unused.
    int last = -1;
  };

  // The plan must outlive this.
  explicit Timeline(const Plan& plan);

  const Life& life(BufferId id) const { return lives_[id]; }
  const std::vector<const Step*>& moments() const { return moments_; }

 private:
  struct Loop {
    int start;
    std::vector<BufferId> older;  // Born before it, and so needed by every trip.
  };

  void Touch(BufferId id);
  void Mark(const Step& step);
  void Add(const Steps& steps);

  const std::vector<Buffer>& buffers_;
  std::vector<Life> lives_;
  std::vector<Loop> loops_;  // Around the current step, outermost first.
  std::vector<const Step*> moments_;
};

}  // namespace tilerun::memory
