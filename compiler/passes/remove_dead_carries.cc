#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/rewrite.h"
#include "compiler/passes/passes.h"

namespace tilerun::passes {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;

// Finds the values that a program's results and effects depend on, through loops and cases.
class Liveness {
 public:
  explicit Liveness(const ir::Block& main) {
    Index(main);
    for (const Value* result : main.results) Need(result);
    while (!open_.empty()) {
      const Value* value = open_.back();
      open_.pop_back();
      Follow(value);
    }
  }

  bool Has(const Value* value) const { return values_.contains(value); }

 private:
  void Index(const ir::Block& block) {
    for (const auto& op : block.ops) {
      if (ir::HasSideEffect(*op)) Need(*op);
      if (!ir::IsLoopOrCase(op->opcode)) continue;
      for (const ir::Block& region : op->regions) {
        for (const auto& argument : region.arguments) owners_[argument.get()] = op.get();
        Index(region);
      }
    }
  }

  void Need(const Value* value) {
    if (values_.insert(value).second) open_.push_back(value);
  }

  void Need(const Op& op) {
    if (!ops_.insert(&op).second) return;
    if (op.opcode == Opcode::kWhile) return Need(op.regions[0].results[0]);
    if (op.opcode == Opcode::kCase) return Need(op.operands[0]);
    for (const Value* operand : op.operands) Need(operand);
  }

  void Follow(const Value* value) {
    const int i = value->index;
    if (const Op* op = value->producer) {
      Need(*op);
      if (op->opcode == Opcode::kWhile) Need(op->operands[i]);
      if (!ir::IsLoopOrCase(op->opcode)) return;
      for (const ir::Block& region : op->regions) {
        if (op->opcode == Opcode::kCase || &region == &op->regions.back()) Need(region.results[i]);
      }
    } else if (const auto found = owners_.find(value); found != owners_.end()) {
      const Op& owner = *found->second;
      if (owner.opcode == Opcode::kCase) return Need(owner.operands[i + 1]);
      Need(i < std::ssize(owner.results) ? owner.result(i) : owner.operands[i]);
    }
  }

  absl::flat_hash_map<const Value*, const Op*> owners_;  // Of the arguments of regions.
  absl::flat_hash_set<const Value*> values_;
  absl::flat_hash_set<const Op*> ops_;
  std::vector<const Value*> open_;
};

// Cuts every tie to a dead value, since a dead loop might not end on what is left of its operands.
void CutTies(Op& op, const Liveness& live, ir::Builder& outside) {
  const auto undefine = [](Value*& value, ir::Builder b) {
    value = b.CreateOne(Opcode::kUndefined, {}, value->shape);
  };
  const bool is_loop = op.opcode == Opcode::kWhile;
  for (size_t i = 0; i < op.regions[0].arguments.size(); ++i) {
    const auto reads = [&](const ir::Block& region) { return live.Has(region.argument(i)); };
    const bool is_result = is_loop && i < op.results.size() && live.Has(op.result(i));
    if (!is_result && std::ranges::none_of(op.regions, reads))
      undefine(op.operands[is_loop ? i : i + 1], outside);
  }
  for (size_t i = 0; i < op.results.size(); ++i) {
    if (live.Has(op.result(i))) continue;
    if (is_loop) {
      op.regions[1].results[i] = op.regions[1].argument(i);
    } else {
      for (ir::Block& branch : op.regions) undefine(branch.results[i], ir::Builder(branch));
    }
  }
}

}  // namespace

void RemoveDeadCarries(ir::Block& main) {
  const Liveness live(main);
  ir::RewriteArrayOps(main, [&](Op& op, ir::Builder& b) {
    if (ir::IsLoopOrCase(op.opcode)) CutTies(op, live, b);
    return ir::Replacement();
  });
}

}  // namespace tilerun::passes
