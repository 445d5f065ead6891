#include "targets/cpu/vectorizer/vectorize.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "base/arithmetic.h"
#include "compiler/ir/threshold.h"
#include "targets/cpu/vectorizer/cost_model.h"
#include "targets/cpu/vectorizer/lane_search.h"

namespace tilerun::vectorizer {
namespace {

// An unrolled loop has constant offsets, which lets small arrays live in registers.
constexpr int64_t kMaxUnrolledTrips = 8;
constexpr double kUnrollBudget = 80;  // Instructions.
constexpr int64_t kMaxCopiesFromCuts = 16;
constexpr ir::Threshold<double> kCyclesPerTask(12'000);
constexpr int64_t kMaxTasks = 256;

// What `index` is wherever no clamp inside it has an effect.
Index Unclamped(const Kernel& kernel, const Index& index) {
  Index sum = Index::Constant(index.constant);
  for (const auto [atom, scale] : index.terms) {
    const Node& node = kernel.nodes[atom];
    sum +=
        (node.kind == NodeKind::kClamp ? Unclamped(kernel, node.index) : Index::Of(atom)) * scale;
  }
  return sum;
}

// Splits loops where a pad or a concatenate changes sides, so that the parts need no masks. A
// variable in lanes always needs that; any other only to save real work.
void ChooseCuts(Kernel& kernel) {
  for (const NodeId id : kernel.live) {
    const Node& node = kernel.nodes[id];
    if (node.kind != NodeKind::kInRange && node.kind != NodeKind::kClamp) continue;
    const Index index = Unclamped(kernel, node.index);
    for (const auto [atom, scale] : index.terms) {
      if (kernel.nodes[atom].kind != NodeKind::kVariable) continue;
      Variable& variable = kernel.variables[kernel.nodes[atom].immediate];
      loops::Range others = {index.constant, index.constant};
      bool narrow = true;  // Whether the other terms, a window perhaps, move less than this one.
      for (const Index::Term& term : index.terms) {
        if (term.atom == atom) continue;
        const Node& other = kernel.nodes[term.atom];
        narrow = narrow && other.kind == NodeKind::kVariable &&
                 kernel.variables[other.immediate].extent < variable.extent;
        if (narrow) others.AddScaled({0, kernel.variables[other.immediate].extent - 1}, term.scale);
      }
      if (!narrow) continue;
      // The iterations in [first, last] are in range, whatever the other terms.
      const int64_t below = -others.low;
      const int64_t above = node.immediate - others.high;
      const int64_t first = CeilDiv(scale > 0 ? below : -above, std::abs(scale));
      const int64_t last = FloorDiv(scale > 0 ? above : -below, std::abs(scale));
      const int64_t margin = variable.lane_count > 1 ? 0 : variable.extent / 8;
      for (const int64_t cut : {first, last + 1}) {
        if (cut > margin && cut < variable.extent - margin) variable.cuts.push_back(cut);
      }
    }
  }
  int64_t copies = 1;
  for (const bool vectorized : {true, false}) {
    for (Variable& variable : kernel.variables) {
      if ((variable.lane_count > 1) != vectorized) continue;
      std::ranges::sort(variable.cuts);
      variable.cuts.erase(std::ranges::unique(variable.cuts).begin(), variable.cuts.end());
      const int64_t parts = std::min(std::ssize(variable.cuts) + 1, variable.trips());
      if (copies * parts > kMaxCopiesFromCuts) {
        variable.cuts.clear();
      } else {
        copies *= parts;
      }
    }
  }
}

// Whether the kernel is so little work that lanes would save less than shuffling them costs.
bool SuitsScalars(const Kernel& kernel, int64_t most_points) {
  int64_t points = 1;
  for (const Variable& variable : kernel.variables) {
    points *= variable.extent;
    if (points > most_points) return false;
  }
  return std::ranges::none_of(kernel.live, [&](NodeId id) {
    const Node& node = kernel.nodes[id];
    return node.kind == NodeKind::kCompute && node.op.Cost() > DearestScalarOp() &&
           kernel.dependencies[id].any();
  });
}

void ChooseUnrolling(Kernel& kernel, const CpuMachine& machine, double repeats) {
  const double budget = repeats > 1 ? 2 * kUnrollBudget : kUnrollBudget;
  std::vector<double> sizes(kernel.nodes.size());
  for (const NodeId id : kernel.live) {
    const Node& node = kernel.nodes[id];
    int64_t bytes = IsAtom(node.kind) ? 0 : ByteWidth(node.type);
    for (const VariableId vectorized : kernel.lane_order) {
      if (kernel.dependencies[id][vectorized]) bytes *= kernel.variables[vectorized].lane_count;
    }
    const int cost = node.kind == NodeKind::kCompute ? node.op.Cost() : 1;
    sizes[id] = static_cast<double>(cost * CeilDiv(bytes, machine.vectors.bytes));
  }
  // Inner loops first: unrolling one makes the body of the next larger.
  for (const Nest& nest : std::views::reverse(kernel.nests)) {
    for (const VariableId id : std::views::reverse(nest.variables)) {
      Variable& variable = kernel.variables[id];
      const auto trips = static_cast<double>(variable.trips());
      double body = 0;
      for (const NodeId node : kernel.live) body += kernel.dependencies[node][id] ? sizes[node] : 0;
      if (variable.is_sifted || trips > kMaxUnrolledTrips || body * trips > budget) break;
      variable.unrolled = true;
      for (const NodeId node : kernel.live)
        sizes[node] *= kernel.dependencies[node][id] ? trips : 1;
    }
  }
}

// Independent iterations may take the lanes in any order. One order saves complex arrays a shuffle
// across a vector, and costs real arrays one.
void ChooseLaneOrder(Kernel& kernel, const CpuMachine& machine) {
  constexpr int kShuffledBytes = 16;
  if (kernel.lane_order.empty() || kernel.root().combiner != nullptr) return;
  const VariableId id = kernel.lane_order.back();
  const auto is_real = [](int64_t parts) { return parts == 1; };
  if (!kernel.variables[id].may_use_threads || std::ranges::all_of(kernel.part_counts, is_real))
    return;
  const CostModel model(kernel, machine);
  int gain = 0;
  int width = 0;
  const auto add = [&](int64_t buffer, const Index& index, int accesses) {
    const int64_t parts = kernel.part_counts[buffer];
    if (model.Stride(index, id) != parts) return;
    gain += parts == 1 ? -accesses : accesses;
    if (parts > 1) width = ByteWidth(kernel.buffers[buffer].type);
  };
  for (const NodeId live : kernel.live) {
    const Node& node = kernel.nodes[live];
    if (node.kind == NodeKind::kLoad) add(node.immediate, node.index, 1);
  }
  for (const Nest& nest : kernel.nests) {
    for (const Store& store : nest.stores)
      add(store.buffer, store.offset, static_cast<int>(store.parts.size()));
  }
  if (gain > 0)
    kernel.variables[id].paired_lanes = {machine.vectors.bytes / width, kShuffledBytes / width};
}

void ChooseSteps(Kernel& kernel) {
  const int64_t wanted = kernel.stepped_loops > 0 ? 1 : TasksFor(kernel.cycles);
  int level = 0;
  for (const VariableId id : kernel.root().variables) {
    Variable& variable = kernel.variables[id];
    if (level >= kernel.stepped_loops && (!variable.may_use_threads || kernel.step_count >= wanted))
      break;
    variable.unrolled = false;
    kernel.step_count *= variable.trips();
    ++level;
  }
  kernel.stepped_loops = level;
  kernel.step_count *= kernel.owner_count;
}

}  // namespace

int64_t TasksFor(double cycles) {
  const double tasks = std::clamp<double>(cycles / kCyclesPerTask, 1, kMaxTasks);
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(tasks)));
}

void Vectorize(Kernel& kernel, const CpuMachine& machine, Usage usage) {
  const bool scalar = usage.scalar_points > 0 && SuitsScalars(kernel, usage.scalar_points);
  if (!scalar) SearchLanes(kernel, machine, usage.repeats);
  kernel.cycles = CostModel(kernel, machine).Evaluate().cycles;
  if (scalar) {
    for (Variable& variable : kernel.variables) variable.unrolled = true;
  } else {
    ChooseCuts(kernel);
    ChooseLaneOrder(kernel, machine);
    ChooseUnrolling(kernel, machine, usage.repeats);
  }
  ChooseSteps(kernel);
}

}  // namespace tilerun::vectorizer
