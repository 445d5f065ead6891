#include "compiler/memory/overlap_collectives.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/memory/timeline.h"

namespace tilerun::memory {
namespace {

using ir::Opcode;
using Ids = std::vector<BufferId>;

// How many steps a half may pass. That also bounds the number of streams.
constexpr int kMaxStartDistance = 32;
constexpr int kMaxDoneDistance = 256;

constexpr int64_t kMemoryShare = 16;

bool Waits(const Step& step) {
  return step.kind == Step::Kind::kCollective && step.op->opcode != Opcode::kDeviceId &&
         step.op->opcode != Opcode::kSend;
}

// How many bytes are live at each step, and how many may be.
class MemoryBudget {
 public:
  explicit MemoryBudget(const Plan& plan)
      : buffers_(plan.buffers), timeline_(plan), live_(timeline_.moments().size() + 1) {
    int64_t parameters = 0;
    for (BufferId id = 0; id < std::ssize(buffers_); ++id) {
      const Buffer& buffer = buffers_[id];
      if (buffer.storage == Storage::kParameter) parameters += buffer.size;
      if (!IsCounted(id)) continue;
      live_[timeline_.life(id).first] += buffer.size;
      if (buffer.storage == Storage::kTemporary) live_[timeline_.life(id).last + 1] -= buffer.size;
    }
    std::partial_sum(live_.begin(), live_.end(), live_.begin());
    const int64_t peak = std::ranges::max(live_);
    limit_ = peak + (peak + parameters) / kMemoryShare;
    for (int moment = 0; const Step* step : timeline_.moments()) moments_[step] = moment++;
  }

  // Both steps are where they were when this was made.
  bool TryToHold(const Step& collective, const Step& during) {
    const int moment = moments_.at(&during);
    int64_t extra = 0;
    for (const Ids* ids : {&collective.inputs, &collective.outputs}) {
      for (const BufferId id : *ids) {
        const Timeline::Life& life = timeline_.life(id);
        const bool dead = moment > life.last && buffers_[id].storage == Storage::kTemporary;
        if (IsCounted(id) && (moment < life.first || dead)) extra += buffers_[id].size;
      }
    }
    if (live_[moment] + extra > limit_) return false;
    live_[moment] += extra;
    return true;
  }

 private:
  bool IsCounted(BufferId id) const {
    const Storage storage = buffers_[id].storage;
    return (storage == Storage::kTemporary || storage == Storage::kResult) &&
           timeline_.life(id).first >= 0;
  }

  const std::vector<Buffer>& buffers_;
  const Timeline timeline_;
  std::vector<int64_t> live_;  // By moment.
  int64_t limit_ = 0;
  absl::flat_hash_map<const Step*, int> moments_;
};

// Whether `other` may run while `collective` is in flight.
bool Commutes(const Plan& plan, const Step& collective, const Step& other) {
  if (!other.regions.empty()) return false;
  if (other.kind == Step::Kind::kLibrary && ir::HasSideEffect(*other.op)) return false;
  const auto meet = [&](const Ids& some, const Ids& others) {
    return std::ranges::any_of(some, [&](BufferId id) {
      return plan.buffers[id].size > 0 && std::ranges::count(others, id) > 0;
    });
  };
  return !meet(other.outputs, collective.inputs) && !meet(other.outputs, collective.outputs) &&
         !meet(other.inputs, collective.outputs);
}

void StartEarly(const Plan& plan, MemoryBudget& budget, Steps& steps) {
  std::vector<Step*> order;
  for (Step& step : steps) {
    for (Steps& region : step.regions) StartEarly(plan, budget, region);
    auto place = order.end();
    if (Waits(step) && step.op->opcode != Opcode::kRecv) {
      const auto earliest = order.end() - std::min<int64_t>(kMaxStartDistance, std::ssize(order));
      // Starts keep their order, so that the one needed first is not served last.
      while (place != earliest && !Waits(*place[-1]) && Commutes(plan, step, *place[-1]) &&
             budget.TryToHold(step, *place[-1])) {
        --place;
      }
    }
    order.insert(place, &step);
  }
  Steps moved;
  moved.reserve(order.size());
  for (Step* step : order) moved.push_back(std::move(*step));
  steps = std::move(moved);
}

void FinishLate(const Plan& plan, MemoryBudget& budget, Steps& steps) {
  std::vector<Steps> dones(steps.size() + 1);  // By the position that they come before.
  std::set<uint32_t> busy;
  for (size_t i = 0; i < steps.size(); ++i) {
    Step& step = steps[i];
    for (const Step& done : dones[i]) busy.erase(done.stream);
    for (Steps& region : step.regions) FinishLate(plan, budget, region);
    if (!Waits(step)) continue;
    size_t end = i + 1;
    while (end < std::min(steps.size(), i + kMaxDoneDistance) && Commutes(plan, step, steps[end]) &&
           budget.TryToHold(step, steps[end])) {
      ++end;
    }
    if (end == i + 1) continue;
    for (step.stream = 1; !busy.insert(step.stream).second;) ++step.stream;
    dones[end].emplace_back(step).kind = Step::Kind::kCollectiveDone;
  }
  Steps merged;
  for (size_t i = 0; i < dones.size(); ++i) {
    std::ranges::move(dones[i], std::back_inserter(merged));
    if (i < steps.size()) merged.push_back(std::move(steps[i]));
  }
  steps = std::move(merged);
}

}  // namespace

void OverlapCollectives(Plan& plan) {
  bool any = false;
  for (const Step& outer : plan.steps) Walk(outer, [&](const Step& step) { any |= Waits(step); });
  if (!any) return;
  for (const auto move : {StartEarly, FinishLate}) {
    MemoryBudget budget(plan);
    move(plan, budget, plan.steps);
  }
}

}  // namespace tilerun::memory
