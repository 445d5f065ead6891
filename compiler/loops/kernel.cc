#include "compiler/loops/kernel.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace tilerun::loops {

void Kernel::ForEachUse(const Node& node, absl::FunctionRef<void(NodeId)> visit) const {
  for (const NodeId operand : node.operands) visit(operand);
  for (const Index::Term& term : node.index.terms) visit(term.atom);
  if (node.kind == NodeKind::kReduce) {
    for (const Store& store : nests[node.immediate].stores) ForEachUse(store, visit);
  }
}

void Kernel::ForEachUse(const Store& store, absl::FunctionRef<void(NodeId)> visit) {
  for (const NodeId part : store.parts) visit(part);
  if (store.condition) visit(*store.condition);
  for (const Index::Term& term : store.offset.terms) visit(term.atom);
}

VariableSet Kernel::DependenciesOf(const Index& index) const {
  VariableSet all;
  for (const Index::Term& term : index.terms) all |= dependencies[term.atom];
  return all;
}

std::string Kernel::Describe() const {
  std::string text;
  for (const Nest& nest : nests) {
    text += &nest == &root() ? "loops" : ", sums";
    for (const VariableId id : nest.variables) {
      const Variable& variable = variables[id];
      absl::StrAppend(&text, " ", variable.extent);
      if (variable.lane_count > 1) absl::StrAppend(&text, "/", variable.lane_count);
      if (variable.unrolled) text += "u";
    }
  }
  absl::StrAppendFormat(&text, "; %d nodes, %.0f cycles", live.size(), cycles);
  return text;
}

void Kernel::Analyze() {
  std::vector<bool> needed(nodes.size());
  const auto need = [&](NodeId id) { needed[id] = true; };
  for (const Store& store : root().stores) ForEachUse(store, need);
  for (size_t id = nodes.size(); id-- > 0;) {
    if (needed[id]) ForEachUse(nodes[id], need);
  }

  live.clear();
  dependencies.assign(nodes.size(), {});
  for (size_t id = 0; id < variables.size(); ++id) dependencies[variables[id].node].set(id);
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    if (!needed[id]) continue;
    live.push_back(id);
    const Node& node = nodes[id];
    VariableSet& own = dependencies[id];
    ForEachUse(node, [&](NodeId used) { own |= dependencies[used]; });
    if (node.kind == NodeKind::kReduce) {
      for (const VariableId variable : nests[node.immediate].variables) own.reset(variable);
    }
    // These see what earlier iterations left, so no loop may be skipped for them.
    const bool reads_result = node.kind == NodeKind::kLoad && node.immediate >= input_count;
    if (reads_result || node.kind == NodeKind::kScan) {
      for (const VariableId variable : root().variables) own.set(variable);
    }
    // The steps are known only inside the loops that threads share.
    if (node.kind == NodeKind::kOwned) {
      for (const VariableId variable : root().variables) {
        if (!variables[variable].may_use_threads) own.set(variable);
      }
    }
  }
}

bool Kernel::CanOverwrite(int operand, int result) const {
  const int output = input_count + result;
  if (ByteWidth(buffers[operand].type) != ByteWidth(buffers[output].type)) return false;
  for (const Nest& nest : nests) {
    const auto store = std::ranges::find(nest.stores, output, &Store::buffer);
    if (store == nest.stores.end()) continue;
    // A reduction over a single element has no loop to tie the loads to its stores.
    if (&nest != &root() && nest.variables.empty()) return false;
    return std::ranges::all_of(live, [&](NodeId id) {
      const Node& node = nodes[id];
      return node.kind != NodeKind::kLoad || node.immediate != operand ||
             node.index == store->offset ||
             (store->parts.size() == 2 && node.index == store->offset + 1);
    });
  }
  return false;
}

}  // namespace tilerun::loops
