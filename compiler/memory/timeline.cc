#include "compiler/memory/timeline.h"

#include <algorithm>
#include <utility>

namespace tilerun::memory {

Timeline::Timeline(const Plan& plan) : buffers_(plan.buffers), lives_(plan.buffers.size()) {
  Add(plan.steps);
}

void Timeline::Touch(BufferId id) {
  if (buffers_[id].size == 0) return;
  Life& life = lives_[id];
  life.last = static_cast<int>(moments_.size()) - 1;
  if (life.first < 0) life.first = life.last;
  const auto loop = std::ranges::upper_bound(loops_, life.first, {}, &Loop::start);
  if (loop != loops_.end()) loop->older.push_back(id);
}

void Timeline::Mark(const Step& step) {
  moments_.push_back(&step);
  for (const BufferId id : step.inputs) Touch(id);
  for (const BufferId id : step.outputs) Touch(id);
}

void Timeline::Add(const Steps& steps) {
  for (const Step& step : steps) {
    Mark(step);
    if (step.regions.empty()) continue;
    const bool is_loop = step.kind == Step::Kind::kWhile;
    if (is_loop) loops_.push_back({static_cast<int>(moments_.size())});
    for (const Steps& region : step.regions) Add(region);
    std::vector<BufferId> older;
    if (is_loop) {
      older = std::move(loops_.back().older);
      loops_.pop_back();
    }
    Mark(step);
    for (const BufferId id : older) Touch(id);
  }
}

}  // namespace tilerun::memory
