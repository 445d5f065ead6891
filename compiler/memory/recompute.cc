// Works in a few rounds, each of which finds the peak and drops all that it can there. The best
// outcome is kept.

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/rewrite.h"
#include "compiler/memory/memory_graph.h"
#include "compiler/memory/order.h"

namespace tilerun::memory {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;

constexpr int kMaxRounds = 6;
// How many ops may run again for one value.
constexpr size_t kMaxRecipeOps = 32;
// A value may keep a source alive that is this many times smaller, such as a norm's mean.
constexpr int64_t kSmallerSource = 16;

// The products that may run again, and how many of them for one value.
struct Products {
  bool (*includes)(const Op&);
  int most;
};

// A weight that was gathered for the forward pass can be gathered again for the backward pass.
bool IsLoneGather(const Op& op) {
  return op.opcode == Opcode::kAllGather && op.results.size() == 1;
}

// The operands of a block's ops. Giving them back undoes rounds, whose copies are then dead.
class Wiring {
 public:
  explicit Wiring(const ir::Block& block) {
    for (const auto& op : block.ops) operands_.emplace_back(op.get(), op->operands);
  }

  void Restore() const {
    for (const auto& [op, operands] : operands_) op->operands = operands;
  }

 private:
  std::vector<std::pair<Op*, ir::Values>> operands_;
};

// Frees memory at one node.
class Round {
 public:
  Round(const MemoryGraph& graph, int peak, Products products)
      : graph_(graph), peak_(peak), products_(products), remade_(graph.arrays().size()) {}

  // Returns whether the block has changed.
  bool Run(ir::Block& block) {
    // Sources come before what is made of them, so it is known by then whether they stay.
    for (int id = 0; id < std::ssize(remade_); ++id) {
      const MemoryGraph::Array& array = graph_.arrays()[id];
      if (array.writer < peak_ && !array.is_result && IsAliveAfterPeak(id) &&
          !std::ranges::binary_search(array.readers, peak_)) {
        TryToDrop(id);
      }
    }
    if (std::ranges::count(remade_, true) == 0) return false;
    auto next = graph_.nodes().begin() + peak_ + 1;
    ir::RewriteBlock(block, [&](Op& op, ir::Builder& b) -> ir::Replacement {
      if (next == graph_.nodes().end() || next->op != &op) return {};
      ++next;
      for (Value*& operand : op.operands) operand = Remake(operand, b);
      return {};
    });
    return true;
  }

 private:
  bool IsAliveAfterPeak(int id) const {
    const MemoryGraph::Array& array = graph_.arrays()[id];
    return array.is_result || (!array.readers.empty() && array.readers.back() > peak_);
  }

  void TryToDrop(int dropped) {
    std::vector<int> recipe = {dropped};
    int products = 0;
    for (size_t i = 0; i < recipe.size(); ++i) {
      const MemoryGraph::Node& node = graph_.nodes()[graph_.arrays()[recipe[i]].writer];
      const Op& op = *node.op;
      if (ir::KindOf(op.opcode) == ir::OpKind::kProduct && products_.includes(op)
              ? ++products > products_.most
              : !IsCheap(op) && !IsLoneGather(op))
        return;
      for (const int source : node.reads) {
        const bool is_small =
            graph_.arrays()[source].bytes * kSmallerSource <= graph_.arrays()[dropped].bytes;
        const bool stays = !remade_[source] && (IsAliveAfterPeak(source) || is_small);
        if (stays || std::ranges::count(recipe, source) > 0) continue;
        if (recipe.size() == kMaxRecipeOps) return;
        recipe.push_back(source);
      }
    }
    for (const int id : recipe) remade_[id] = true;
  }

  Value* Remake(Value* value, ir::Builder& b) {
    if (const int id = graph_.ArrayOf(value); id < 0 || !remade_[id]) return value;
    if (const auto found = copies_.find(value); found != copies_.end()) return found->second;
    ir::Values operands = value->producer->operands;
    for (Value*& operand : operands) operand = Remake(operand, b);
    return copies_[value] = b.Clone(*value->producer, std::move(operands))->result();
  }

  const MemoryGraph& graph_;
  const int peak_;
  const Products products_;
  std::vector<bool> remade_;  // By array.
  absl::flat_hash_map<const Value*, Value*> copies_;
};

int64_t PeakOf(const ir::Block& block) {
  const MemoryGraph graph(block);
  return graph.Peak(graph.BlockOrder());
}

void RecomputeIn(ir::Block& block, bool (*may_repeat)(const Op&)) {
  int64_t least = PeakOf(block);
  Wiring best(block);
  // Products are run again only when cheaper ops have no more to give.
  for (const int max_products : {0, 1}) {
    for (int round = 0; round < kMaxRounds && least > 0; ++round) {
      const MemoryGraph graph(block);
      const std::vector<int64_t> live = graph.LiveBytes(graph.BlockOrder());
      const auto peak = static_cast<int>(std::ranges::max_element(live) - live.begin());
      if (!Round(graph, peak, {may_repeat, max_products}).Run(block)) break;
      // A round that gains nothing may yet pay, once the next has lowered a second peak.
      if (const int64_t now = PeakOf(block); now < least) {
        least = now;
        best = Wiring(block);
      }
    }
    best.Restore();
  }
}

}  // namespace

void Recompute(ir::Block& main, const config::Options& options, bool (*may_repeat)(const Op&)) {
  if (!options.schedule().recompute()) return;
  ir::ForEachArrayBlock(main, [&](ir::Block& block) { RecomputeIn(block, may_repeat); });
}

}  // namespace tilerun::memory
