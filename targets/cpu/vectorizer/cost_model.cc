#include "targets/cpu/vectorizer/cost_model.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/arithmetic.h"

namespace tilerun::vectorizer {
namespace {

// In units of one simple vector instruction, about half a cycle.
constexpr double kLoopOverhead = 2;
constexpr double kShuffleCost = 1.5;
constexpr double kGatherCostPerLane = 3;
constexpr double kCombineLatency = 8;
constexpr double kWaitPerOp = 5;
constexpr double kCacheMissCost = 12;
constexpr double kStreamCost = 0.5;  // Rows that are read side by side compete for cache sets.
constexpr double kCyclesPerUnit = 0.5;
constexpr double kFloatLatency = 6;  // On average, with the moves and masks among those ops.
constexpr double kIntegerLatency = 2;
// A core hides the rest of a trip's chain of latencies behind the next trips.
constexpr double kExposedLatency = 0.8;
// Copies of more code than this take too long to compile for what they hide.
constexpr double kMostHidingCost = 500;

constexpr int64_t kLineBytes = 64;
// Threads gain from sharing the traffic to caches and memory as well as the arithmetic.
constexpr double kCostPerStreamedByte = 0.1;

}  // namespace

CostModel::CostModel(const Kernel& kernel, const CpuMachine& machine)
    : kernel_(kernel), machine_(machine), parents_(kernel.variables.size(), -1) {
  const auto add_loops = [&](const Nest& nest, VariableId outer) {
    for (const VariableId variable : nest.variables) {
      parents_[variable] = std::exchange(outer, variable);
      depth_order_.push_back(variable);
    }
    for (const Store& store : nest.stores) {
      const Shape& shape = kernel.buffers[store.buffer];
      VariableSet dependencies = kernel.DependenciesOf(store.offset);
      for (const VariableId variable : nest.variables) {
        if (store.condition) dependencies.set(variable);
      }
      items_.push_back({.dependencies = dependencies,
                        .loop = outer,
                        .element_bytes = ByteWidth(shape.type),
                        .offset = &store.offset,
                        .buffer_bytes = shape.byte_size(),
                        .part_count = kernel.part_counts[store.buffer]});
    }
  };
  add_loops(kernel.root(), -1);
  // A reduction comes after those inside it.
  for (const NodeId id : std::views::reverse(kernel.live)) {
    const Node& node = kernel.nodes[id];
    if (IsAtom(node.kind) || node.kind == NodeKind::kConstant || node.kind == NodeKind::kResult) {
      continue;
    }
    Item item = {.node = &node,
                 .dependencies = kernel.dependencies[id],
                 .loop = InnermostOf(kernel.dependencies[id]),
                 .element_bytes = ByteWidth(node.type)};
    if (node.kind == NodeKind::kCompute) {
      item.element_bytes = std::max(item.element_bytes, ByteWidth(node.op.operand_type));
    }
    if (node.kind == NodeKind::kLoad) {
      item.offset = &node.index;
      item.buffer_bytes = kernel.buffers[node.immediate].byte_size();
      item.part_count = kernel.part_counts[node.immediate];
    }
    items_.push_back(item);
    if (node.kind == NodeKind::kReduce) add_loops(kernel.nests[node.immediate], item.loop);
  }
  FindChains();
}

void CostModel::FindChains() {
  chains_.resize(kernel_.variables.size());
  std::vector<double> ready(kernel_.nodes.size());
  for (const Item& item : std::views::reverse(items_)) {
    if (item.node == nullptr || item.node->kind != NodeKind::kCompute || item.loop < 0) continue;
    double& own = ready[item.node - kernel_.nodes.data()];
    for (const NodeId operand : item.node->operands) {
      if (kernel_.dependencies[operand][item.loop]) own = std::max(own, ready[operand]);
    }
    const int cost = item.node->op.Cost();
    own += cost * (IsFloat(item.node->op.operand_type) ? kFloatLatency : kIntegerLatency);
    chains_[item.loop] = std::max(chains_[item.loop], own);
  }
}

VariableId CostModel::InnermostOf(const VariableSet& variables) const {
  for (const VariableId variable : std::views::reverse(depth_order_)) {
    if (variables[variable]) return variable;
  }
  return -1;
}

std::optional<int64_t> CostModel::Stride(const Index& index, VariableId variable) const {
  int64_t stride = 0;
  for (const auto [atom, scale] : index.terms) {
    if (!kernel_.dependencies[atom][variable]) continue;
    const Node& node = kernel_.nodes[atom];
    std::optional<int64_t> own;
    if (node.kind == NodeKind::kVariable) own = 1;
    if (node.kind == NodeKind::kClamp) own = Stride(node.index, variable);
    if (!own) return std::nullopt;
    stride += scale * *own;
  }
  return stride;
}

double CostModel::Lanes(const VariableSet& variables) const {
  int64_t lanes = 1;
  for (const VariableId variable : kernel_.lane_order) {
    if (variables[variable]) lanes *= kernel_.variables[variable].lane_count;
  }
  return static_cast<double>(lanes);
}

double CostModel::Vectors(double lanes, int element_bytes) const {
  return std::ceil(lanes * element_bytes / machine_.vectors.bytes);
}

// A last, partial vector counts as the part that it is, plus a little.
double CostModel::Executions(VariableId loop) const {
  double executions = 1;
  for (; loop >= 0; loop = parents_[loop]) {
    const Variable& variable = kernel_.variables[loop];
    const double exact =
        static_cast<double>(variable.extent) / static_cast<double>(variable.lane_count);
    executions *= (exact + std::ceil(exact)) / 2;
  }
  return executions;
}

double CostModel::Copies(VariableId loop) const {
  double copies = 1;
  for (; loop >= 0; loop = parents_[loop]) {
    const Variable& variable = kernel_.variables[loop];
    if (variable.extent % variable.lane_count != 0) copies *= 2;
  }
  return copies;
}

double CostModel::AccessCost(const Item& item) const {
  struct Axis {
    int64_t stride;
    int64_t size;
  };
  const double lanes = Lanes(item.dependencies);
  // A store has all the parts of its elements, and the loads of the parts share their moves.
  const auto parts = static_cast<double>(item.part_count);
  const double own_parts = item.node == nullptr ? parts : 1;
  absl::InlinedVector<Axis, 4> axes = {{1, item.part_count}};
  int64_t run = item.part_count;  // Leading lanes that are adjacent in memory.
  bool in_order = true;
  for (const VariableId variable : std::views::reverse(kernel_.lane_order)) {
    if (!item.dependencies[variable]) continue;
    const std::optional<int64_t> stride = Stride(*item.offset, variable);
    if (!stride) return kGatherCostPerLane * lanes * own_parts;
    const int64_t size = kernel_.variables[variable].lane_count;
    in_order = in_order && *stride == run;
    if (in_order) run *= size;
    axes.push_back({std::abs(*stride), size});
  }

  // Nearby elements are loaded as one piece; a store cannot skip over any.
  const int64_t gap = item.node != nullptr ? kMaxLoadGap : 1;
  std::ranges::sort(axes, {}, &Axis::stride);
  int64_t span = 1;
  double pieces = 1;
  for (const Axis& axis : axes) {
    if (axis.stride < span + gap) {
      span += axis.stride * (axis.size - 1);
    } else {
      pieces *= static_cast<double>(axis.size);
    }
  }
  const int64_t span_bytes = span * item.element_bytes;
  const double moves = pieces * Vectors(static_cast<double>(span), item.element_bytes);
  double cost =
      moves + (span_bytes % machine_.vectors.bytes > 16 || span_bytes % 16 > 8 ? pieces : 0);
  if (!in_order && run * item.element_bytes % machine_.vectors.bytes != 0) {
    cost +=
        kShuffleCost * (run > item.part_count ? moves : moves + Vectors(lanes, item.element_bytes));
  }
  if (item.part_count > 1) cost += kShuffleCost * parts * Vectors(lanes, item.element_bytes);

  if (item.buffer_bytes > machine_.l1_bytes && item.loop >= 0) {
    const int64_t step = std::abs(Stride(*item.offset, item.loop).value_or(item.buffer_bytes)) *
                         kernel_.variables[item.loop].lane_count * item.element_bytes;
    cost += step > std::max(span_bytes, kLineBytes) ? kCacheMissCost * pieces
                                                    : kStreamCost * (pieces - 1);
  }
  return cost * own_parts / parts;
}

// Of giving a value the lanes of a user that depends on more variables.
double CostModel::SpreadCost(const VariableSet& from, const Item& to) const {
  const double lanes = Lanes(from);
  if (lanes == Lanes(to.dependencies) || InnermostOf(from) != to.loop) return 0;
  // Whole vectors repeat for free; anything else takes shuffles.
  double run = 1;
  double repeats = 1;
  for (const VariableId variable : std::views::reverse(kernel_.lane_order)) {
    if (!to.dependencies[variable]) continue;
    if (from[variable] ? repeats > 1 : run > 1) break;
    (from[variable] ? run : repeats) *= static_cast<double>(kernel_.variables[variable].lane_count);
  }
  const auto whole = [&](double count) {
    return std::fmod(count * to.element_bytes, machine_.vectors.bytes) == 0;
  };
  if (whole(run)) return 0;
  if (whole(repeats) || lanes == 1) return lanes / 2;
  return kShuffleCost * Vectors(Lanes(to.dependencies), to.element_bytes);
}

void CostModel::AddFold(const Item& item, Estimate& estimate) const {
  const bool scan = item.node->kind == NodeKind::kScan;
  const Nest& nest = kernel_.nests[scan ? 0 : item.node->immediate];
  const double ops = nest.combiner ? static_cast<double>(nest.combiner->ops.size()) : 0.5;
  VariableSet folded;
  for (const VariableId variable : nest.variables) {
    if (!scan || variable == item.loop) folded.set(variable);
  }
  const VariableId inner = nest.variables.empty() ? item.loop : nest.variables.back();
  const bool folds_apart = nest.combiner == nullptr || nest.combiner->arguments.size() == 2;
  const double values = folds_apart ? static_cast<double>(item.node->operands.size()) / 2 : 1;
  const double vectors = values * Vectors(Lanes(item.dependencies | folded), item.element_bytes);
  estimate.widest = std::max(estimate.widest, vectors);

  // Each step waits for the one before, unless there are enough vectors to fill the wait.
  const double latency = nest.variables.empty() ? 0 : kCombineLatency * std::sqrt(ops + 0.5);
  estimate.cycles += Executions(inner) * std::max(vectors * ops, latency / std::sqrt(vectors));
  estimate.instructions += Copies(inner) * vectors * ops;

  const double rounds = std::ceil(std::log2(Lanes(folded)));
  const double across =
      rounds * (ops + kShuffleCost) * (scan ? vectors : values * Lanes(item.dependencies));
  estimate.cycles += Executions(item.loop) * across;
  estimate.instructions += Copies(item.loop) * across;
}

// A scatter's updates, one by one, crowd out the work for the next ones. So each trip waits for its
// own chain of ops, which more lanes share.
double CostModel::ScatterWait() const {
  const Nest& root = kernel_.root();
  if (root.variables.empty() || root.stores.empty() || !root.stores[0].condition) return 0;
  const Variable& inner = kernel_.variables[root.variables.back()];
  if (inner.may_use_threads || !inner.may_use_lanes) return 0;
  double chain = 0;
  for (const Item& item : items_) {
    if (item.node != nullptr && item.loop == root.variables.back())
      chain += item.node->kind == NodeKind::kCompute ? item.node->op.Cost() : 1;
  }
  return kWaitPerOp * chain * Executions(root.variables.back());
}

CostModel::Estimate CostModel::Evaluate() const {
  Estimate estimate = {.cycles = ScatterWait()};
  for (const VariableId loop : depth_order_) estimate.cycles += kLoopOverhead * Executions(loop);
  absl::InlinedVector<double, 8> trip_costs(chains_.size());  // By loop.
  for (const Item& item : items_) {
    const double vectors = Vectors(Lanes(item.dependencies), item.element_bytes);
    // LLVM takes very long over vectors of hundreds of narrow lanes.
    estimate.widest = std::max({estimate.widest, vectors, Vectors(Lanes(item.dependencies), 4)});
    double cost = vectors;
    if (item.offset != nullptr) {
      cost = AccessCost(item);
    } else if (item.node->kind == NodeKind::kCompute) {
      cost *= item.node->op.Cost();
      for (const NodeId operand : item.node->operands) {
        cost += SpreadCost(kernel_.dependencies[operand], item);
      }
    } else if (item.node->kind == NodeKind::kReduce || item.node->kind == NodeKind::kScan) {
      AddFold(item, estimate);
    }
    estimate.cycles += Executions(item.loop) * cost;
    estimate.instructions += Copies(item.loop) * cost;
    if (item.loop >= 0) trip_costs[item.loop] += cost;
    if (item.buffer_bytes > machine_.l1_bytes) {
      const double parts = item.node == nullptr ? static_cast<double>(item.part_count) : 1;
      const double touched =
          Executions(item.loop) * Lanes(item.dependencies) * parts * item.element_bytes;
      estimate.cycles +=
          kCostPerStreamedByte * std::min(touched, static_cast<double>(item.buffer_bytes));
    }
  }
  for (const VariableId loop : depth_order_) {
    const double wait =
        std::min(kExposedLatency * chains_[loop], kMostHidingCost) - trip_costs[loop];
    if (wait > 0) estimate.cycles += Executions(loop) * wait;
  }
  estimate.cycles *= kCyclesPerUnit;
  return estimate;
}

}  // namespace tilerun::vectorizer
