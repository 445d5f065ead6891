#include "targets/cpu/vectorizer/lane_search.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "targets/cpu/vectorizer/cost_model.h"

namespace tilerun::vectorizer {
namespace {

// Compiling an instruction takes some 100,000 cycles, which a thousand runs should repay.
constexpr double kCyclesPerInstruction = 100;
// Estimates are rough, so more code must promise a gain of this share for each instruction.
constexpr double kGainPerInstruction = 0.002;
constexpr size_t kMaxTradingVariables = 4;
constexpr int64_t kMaxLaneCount = 64;

// The counts of lanes, and their order.
struct Choice {
  Dims lane_counts;
  std::vector<VariableId> lane_order;
  double score = std::numeric_limits<double>::infinity();

  void ApplyTo(Kernel& kernel) const {
    for (size_t i = 0; i < lane_counts.size(); ++i) kernel.variables[i].lane_count = lane_counts[i];
    kernel.lane_order = lane_order;
  }
};

class LaneSearch {
 public:
  LaneSearch(Kernel& kernel, const CpuMachine& machine, double repeats)
      : kernel_(kernel), machine_(machine), repeats_(repeats), model_(kernel, machine) {
    for (const Nest& nest : kernel.nests) {
      for (const VariableId variable : nest.variables) {
        if (kernel.variables[variable].may_use_lanes) candidates_.push_back(variable);
      }
    }
  }

  // A first count shapes all the later ones, so each of the likeliest gets a descent of its own.
  Choice Run() {
    constexpr size_t kStarts = 3;
    Choice best = {.lane_counts = Dims(kernel_.variables.size(), 1)};
    Score(best);
    std::vector<Choice> starts;
    for (const VariableId variable : candidates_)
      starts.push_back(Recount(best, variable, machine_.vectors.bytes / 4));
    std::erase_if(starts, [](const Choice& choice) { return std::isinf(choice.score); });
    std::ranges::stable_sort(starts, {}, &Choice::score);
    starts.resize(std::min(starts.size(), kStarts));
    for (Choice& choice : starts) {
      for (Choice next = BestNeighbour(choice); next.score < choice.score;
           next = BestNeighbour(choice)) {
        choice = std::move(next);
      }
      KeepBetter(best, choice);
    }
    return best;
  }

 private:
  static void KeepBetter(Choice& best, const Choice& other) {
    if (other.score < best.score) best = other;
  }

  void Score(Choice& choice) {
    choice.ApplyTo(kernel_);
    const CostModel::Estimate estimate = model_.Evaluate();
    const double run =
        estimate.cycles * repeats_ * (1 + estimate.instructions * kGainPerInstruction);
    choice.score = 2 * estimate.widest > machine_.vectors.registers
                       ? std::numeric_limits<double>::infinity()
                       : run + estimate.instructions * kCyclesPerInstruction;
  }

  // One variable gets a new count, perhaps with registers that another gives up.
  Choice BestNeighbour(const Choice& base) {
    Choice best;
    for (const VariableId variable : candidates_)
      KeepBetter(best, Recount(base, variable, kMaxLaneCount));
    if (best.score < base.score || base.lane_order.size() > kMaxTradingVariables) return best;
    for (const VariableId giver : base.lane_order) {
      if (base.lane_counts[giver] % 4 != 0) continue;
      Choice smaller = base;
      smaller.lane_counts[giver] /= 2;
      for (const VariableId variable : candidates_) {
        if (variable != giver)
          KeepBetter(best, Recount(smaller, variable, 2 * base.lane_counts[variable]));
      }
    }
    return best;
  }

  // The best that a new count for one variable makes of `base`.
  Choice Recount(const Choice& base, VariableId id, int64_t widest) {
    const Variable& variable = kernel_.variables[id];
    Choice best;
    for (int64_t limit = 2; limit <= std::min(widest, kMaxLaneCount) && limit < 2 * variable.extent;
         limit *= 2) {
      Choice choice = base;
      choice.lane_counts[id] = std::min(limit, variable.extent);
      if (base.lane_counts[id] == 1) {
        choice.lane_order.insert(choice.lane_order.begin(), id);
        if (!base.lane_order.empty()) {
          Score(choice);
          KeepBetter(best, choice);
          std::ranges::rotate(choice.lane_order, choice.lane_order.begin() + 1);
        }
      }
      Score(choice);
      KeepBetter(best, choice);
    }
    return best;
  }

  Kernel& kernel_;
  const CpuMachine& machine_;
  double repeats_;
  CostModel model_;
  std::vector<VariableId> candidates_;
};

// The root's loops in the order of the results, or in that of an operand that is much larger, since
// memory is read quickest from end to end.
std::vector<VariableId> OrderOfMemory(const Kernel& kernel, const CpuMachine& machine) {
  std::vector<VariableId> order = kernel.root().variables;
  int64_t most_bytes = machine.l1_bytes;
  for (const Store& store : kernel.root().stores)
    most_bytes = std::max(most_bytes, 4 * kernel.buffers[store.buffer].byte_size());
  const Node* largest = nullptr;
  for (const NodeId id : kernel.live) {
    const Node& node = kernel.nodes[id];
    if (node.kind != NodeKind::kLoad) continue;
    int64_t bytes = ByteWidth(node.type);
    for (size_t variable = 0; variable < kernel.variables.size(); ++variable)
      bytes *= kernel.dependencies[id][variable] ? kernel.variables[variable].extent : 1;
    bytes = std::min(bytes, kernel.buffers[node.immediate].byte_size());
    if (bytes > most_bytes) std::tie(most_bytes, largest) = std::pair(bytes, &node);
  }
  if (largest == nullptr) return order;
  const CostModel model(kernel, machine);
  std::ranges::stable_sort(
      std::span(order).subspan(kernel.stepped_loops), std::greater(), [&](VariableId variable) {
        return std::abs(model.Stride(largest->index, variable).value_or(INT64_MAX));
      });
  return order;
}

// That order, and the same with each loop that a transposed load runs along innermost.
std::vector<std::vector<VariableId>> LoopOrders(const Kernel& kernel, const CpuMachine& machine) {
  if (std::ssize(kernel.root().variables) < kernel.stepped_loops + 2 ||
      !std::ranges::all_of(kernel.root().variables, [&](VariableId variable) {
        return kernel.variables[variable].may_use_threads;
      })) {
    return {kernel.root().variables};
  }
  const std::vector<VariableId> natural = OrderOfMemory(kernel, machine);
  std::vector<std::vector<VariableId>> orders = {natural};
  const CostModel model(kernel, machine);
  for (const VariableId variable :
       std::span(natural).first(natural.size() - 1).subspan(kernel.stepped_loops)) {
    const bool runs_along = std::ranges::any_of(kernel.live, [&](NodeId id) {
      const Node& node = kernel.nodes[id];
      return node.kind == NodeKind::kLoad &&
             model.Stride(node.index, variable) == kernel.part_counts[node.immediate] &&
             kernel.dependencies[id][natural.back()];
    });
    if (!runs_along) continue;
    std::vector<VariableId>& order = orders.emplace_back(natural);
    std::erase(order, variable);
    order.push_back(variable);
  }
  return orders;
}

}  // namespace

void SearchLanes(Kernel& kernel, const CpuMachine& machine, double repeats) {
  Choice best;
  std::vector<VariableId> best_order;
  for (const std::vector<VariableId>& order : LoopOrders(kernel, machine)) {
    kernel.nests[0].variables = order;
    Choice choice = LaneSearch(kernel, machine, repeats).Run();
    if (best_order.empty() || choice.score < best.score) {
      best = std::move(choice);
      best_order = order;
    }
  }
  kernel.nests[0].variables = best_order;
  best.ApplyTo(kernel);
}

}  // namespace tilerun::vectorizer
