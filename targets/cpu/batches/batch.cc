#include "targets/cpu/batches/batch.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "compiler/ir/builtins.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"
#include "compiler/spmd/factors.h"

namespace tilerun::cpu {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;

constexpr int64_t kGuessedTrips = 8;
constexpr size_t kMostBatches = 3;
constexpr int64_t kMostCopiedBytes = 128 << 20;

void UnshareBroadcasts(ir::Block& block) {
  const auto unshare = [](ir::Values& values, ir::Builder b) {
    for (Value*& value : values) {
      if (const Op* op = ir::ProducerIf(value, Opcode::kBroadcastInDim))
        value = b.Clone(*op, op->operands)->result();
    }
  };
  ir::RewriteBlock(block, [&](Op& op, ir::Builder& b) {
    unshare(op.operands, b);
    return ir::Replacement();
  });
  unshare(block.results, ir::Builder(block));
}

// Whether nothing is known of how the dimensions of the op's arrays correspond.
bool IsOpaque(const Op& op) {
  if (op.opcode == Opcode::kCustomCall)
    return !ir::IsMatrixRoutine(op) || op.attributes.Find(ir::Attr::kShardingRule) != nullptr;
  return ir::IsCollective(op.opcode) || ir::HasSideEffect(op);
}

// Sorts the dimensions of a loop's arrays into classes, which its ops tie together.
class Classes {
 public:
  explicit Classes(const ir::Block& block) {
    ForEachRun(block, [&](const Op& op, double) { Add(op); });
  }

  int Of(const Value* value, int64_t dim) { return Root(Node(value) + static_cast<int>(dim)); }

  // By class. Those that an array has twice are left out.
  std::map<int, Batch> Collect(const absl::flat_hash_set<int>& wanted) {
    std::map<int, Batch> batches;
    std::vector<int> doubled;
    for (const Value* value : values_) {
      for (int64_t d = 0; d < value->shape.rank(); ++d) {
        const int id = Of(value, d);
        if (!wanted.contains(id)) continue;
        batches[id].size = value->shape.dims[d];
        if (!batches[id].dims.emplace(value, d).second) doubled.push_back(id);
      }
    }
    absl::flat_hash_set<std::pair<const Op*, int>> seen;
    for (const Tie& tie : ties_) {
      const int id = Root(tie.node);
      if (wanted.contains(id) && (!tie.keeps_apart || !seen.emplace(tie.op, id).second))
        batches[id].mixing.insert(tie.op);
    }
    for (const int id : doubled) batches.erase(id);
    return batches;
  }

 private:
  // An op has one for each of its dimensions, which several of its arrays may share.
  struct Tie {
    const Op* op;
    int node;
    bool keeps_apart;
  };

  int Node(const Value* value) {
    const auto [entry, added] = first_nodes_.try_emplace(value, parents_.size());
    if (added) {
      values_.push_back(value);
      parents_.resize(parents_.size() + value->shape.rank());
      std::iota(parents_.begin() + entry->second, parents_.end(), entry->second);
    }
    return entry->second;
  }

  int Root(int node) {
    while (parents_[node] != node) node = parents_[node] = parents_[parents_[node]];
    return node;
  }

  void Join(int first, int second) {
    const int root = Root(first);
    parents_[Root(second)] = root;
  }

  void JoinAll(const Value* x, const Value* y) {
    for (int64_t d = 0; d < x->shape.rank(); ++d) {
      const int first = Of(x, d);
      Join(first, Of(y, d));
    }
  }

  void Add(const Op& op) {
    if (op.opcode == Opcode::kOptimizationBarrier) {
      for (const auto& result : op.results) JoinAll(result.get(), op.operands[result->index]);
    } else if (ir::IsLoopOrCase(op.opcode)) {
      AddControl(op);
    } else {
      AddFactors(op);
    }
  }

  void AddControl(const Op& op) {
    const bool is_loop = op.opcode == Opcode::kWhile;
    for (const ir::Block& region : op.regions) {
      for (const auto& argument : region.arguments)
        JoinAll(argument.get(), op.operands[argument->index + (is_loop ? 0 : 1)]);
      if (is_loop && &region == &op.regions.front()) continue;
      for (const auto& result : op.results) {
        JoinAll(result.get(), region.results[result->index]);
        if (is_loop) JoinAll(result.get(), op.operands[result->index]);
      }
    }
  }

  void AddFactors(const Op& op) {
    const ir::Values arrays = ir::Join(op.operands, ir::ResultsOf(op));
    const spmd::FactorRule rule =
        IsOpaque(op) ? spmd::FactorRule(ir::ShapesOf(arrays), 0) : spmd::RuleOf(op);
    std::vector<int> nodes(rule.factors.size(), -1);
    std::vector<bool> keeps_apart;
    for (const spmd::Factor& factor : rule.factors)
      keeps_apart.push_back(factor.role == spmd::Role::kFree);
    for (size_t i = 0; i < arrays.size(); ++i) {
      for (int64_t d = 0; d < arrays[i]->shape.rank(); ++d) {
        const spmd::DimFactors& own = rule.arrays[i][d];
        const int node = Of(arrays[i], d);
        if (own.size() != 1 || rule.factors[own[0]].size != arrays[i]->shape.dims[d]) {
          ties_.push_back({&op, node, false});
          for (const int factor : own) keeps_apart[factor] = false;
        } else if (nodes[own[0]] < 0) {
          nodes[own[0]] = node;
        } else {
          Join(nodes[own[0]], node);
        }
      }
    }
    for (int factor = 0; factor < std::ssize(nodes); ++factor) {
      // A scatter's indices pick members along a dimension that its updates lack.
      const bool is_indexed =
          op.opcode == Opcode::kScatter &&
          !std::ranges::count(rule.arrays[op.operands.size() - 1], spmd::DimFactors{factor});
      if (nodes[factor] >= 0)
        ties_.push_back({&op, nodes[factor], keeps_apart[factor] && !is_indexed});
    }
  }

  absl::flat_hash_map<const Value*, int> first_nodes_;  // Each has a node for each dimension.
  std::vector<const Value*> values_;
  std::vector<int> parents_;  // By node.
  std::vector<Tie> ties_;
};

}  // namespace

bool Batch::Touches(const Op& op) const {
  return std::ranges::any_of(op.results, [&](const auto& x) { return IsIn(x.get()); }) ||
         std::ranges::any_of(op.operands, [&](const Value* x) { return IsIn(x); });
}

LoopCopy::LoopCopy(const Op& original, absl::FunctionRef<void(ir::Block&)> change) {
  for (const Value* operand : original.operands) block.AddArgument(operand->shape);
  block.results = ir::ResultsOf(*ir::Builder(block).Clone(original, ir::ArgumentsOf(block)));
  change(block);
  ir::ForEachArrayBlock(block, UnshareBroadcasts);
  ir::RemoveDeadOps(block);
}

std::vector<Batch> LoopCopy::FindBatches(int64_t least_size) const {
  Classes classes(block);
  absl::flat_hash_set<int> carried;
  for (const Value* carry : block.results) {
    for (int64_t d = 0; d < carry->shape.rank(); ++d) {
      if (carry->shape.dims[d] >= least_size) carried.insert(classes.Of(carry, d));
    }
  }
  std::vector<Batch> batches;
  for (auto& [id, batch] : classes.Collect(carried)) batches.push_back(std::move(batch));
  std::ranges::stable_sort(batches, std::greater(), [](const Batch& x) { return x.dims.size(); });
  batches.resize(std::min(batches.size(), kMostBatches));
  return batches;
}

bool IsWorthSearching(const Op& op, int64_t least_size) {
  if (op.opcode != Opcode::kWhile || op.attributes.Find(ir::Attr::kBlockCount) != nullptr)
    return false;
  int64_t spare = kMostCopiedBytes;
  for (const Value* operand : op.operands) {
    spare -= operand->shape.byte_size();
    if (spare < 0) return false;
  }
  return std::ranges::any_of(op.results, [&](const auto& carry) {
    return std::ranges::any_of(carry->shape.dims, [&](int64_t size) { return size >= least_size; });
  });
}

void ForEachRun(const ir::Block& block, absl::FunctionRef<void(Op&, double)> visit, double runs) {
  for (const auto& op : block.ops) {
    visit(*op, runs);
    if (!ir::IsLoopOrCase(op->opcode)) continue;
    const double times = op->opcode == Opcode::kWhile
                             ? static_cast<double>(ir::TripCount(*op).value_or(kGuessedTrips))
                             : 1 / static_cast<double>(op->regions.size());
    for (const ir::Block& region : op->regions) ForEachRun(region, visit, runs * times);
  }
}

}  // namespace tilerun::cpu
