#include "compiler/memory/memory_graph.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "absl/container/flat_hash_set.h"

namespace tilerun::memory {
namespace {

using ir::Opcode;

// Keeps the sum over a million arrays from overflowing. No memory is as large.
constexpr int64_t kMaxCountedBytes = int64_t{1} << 42;

}  // namespace

bool IsView(const ir::Op& op) {
  return op.opcode == Opcode::kBroadcastInDim || op.opcode == Opcode::kConstant ||
         op.opcode == Opcode::kIota || op.opcode == Opcode::kReshape ||
         op.opcode == Opcode::kUndefined;
}

bool IsCheap(const ir::Op& op) {
  using enum ir::OpKind;
  const ir::OpKind kind = ir::KindOf(op.opcode);
  return kind == kElementwise || kind == kAssembly || kind == kLookup ||
         (kind == kView && !IsView(op));
}

const ir::Value* Viewed(const ir::Value* value) {
  while (value->producer && IsView(*value->producer) && !value->producer->operands.empty()) {
    value = value->producer->operands[0];
  }
  return value;
}

MemoryGraph::MemoryGraph(const ir::Block& block, Results results) {
  absl::flat_hash_set<const ir::Op*> needed;
  for (const ir::Value* result : block.results) needed.insert(result->producer);
  for (const auto& op : std::views::reverse(block.ops)) {
    if (ir::HasSideEffect(*op)) needed.insert(op.get());
    if (!needed.contains(op.get())) continue;
    for (const ir::Value* operand : op->operands) needed.insert(operand->producer);
  }
  int last_effect = -1;
  for (const auto& op : block.ops) {
    if (needed.contains(op.get()) && !IsView(*op)) AddNode(*op, last_effect);
  }
  if (results == Results::kStored) return;
  for (const ir::Value* result : block.results) {
    if (const int array = ArrayOf(result); array >= 0) arrays_[array].is_result = true;
  }
}

void MemoryGraph::AddNode(ir::Op& op, int& last_effect) {
  const int id = static_cast<int>(nodes_.size());
  Node& node = nodes_.emplace_back(Node{.op = &op, .has_side_effect = ir::HasSideEffect(op)});
  const auto add_once = [id](std::vector<int>& list) {
    const bool is_new = list.empty() || list.back() != id;
    if (is_new) list.push_back(id);
    return is_new;
  };
  const auto follow = [&](int earlier) {
    if (add_once(nodes_[earlier].after)) node.before.push_back(earlier);
  };
  if (node.has_side_effect) {
    if (last_effect >= 0) follow(last_effect);
    last_effect = id;
  }
  for (const ir::Value* operand : op.operands) {
    const int array = ArrayOf(operand);
    if (array < 0 || !add_once(arrays_[array].readers)) continue;
    node.reads.push_back(array);
    follow(arrays_[array].writer);
  }
  for (const auto& result : op.results) {
    node.writes.push_back(array_of_[result.get()] = static_cast<int>(arrays_.size()));
    arrays_.push_back({.value = result.get(),
                       .bytes = std::min(result->shape.byte_size(), kMaxCountedBytes),
                       .writer = id});
  }
}

int MemoryGraph::ArrayOf(const ir::Value* value) const {
  const auto found = array_of_.find(Viewed(value));
  return found == array_of_.end() ? -1 : found->second;
}

std::vector<int> MemoryGraph::BlockOrder() const {
  std::vector<int> order(nodes_.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

std::vector<int64_t> MemoryGraph::LiveBytes(std::span<const int> order) const {
  std::vector<size_t> reads(arrays_.size());
  std::vector<int64_t> profile;
  int64_t live = 0;
  const auto free_if_done = [&](int id) {
    const Array& array = arrays_[id];
    if (reads[id]++ == array.readers.size() && !array.is_result) live -= array.bytes;
  };
  for (const int id : order) {
    for (const int array : nodes_[id].writes) live += arrays_[array].bytes;
    profile.push_back(live);
    std::ranges::for_each(nodes_[id].writes, free_if_done);
    std::ranges::for_each(nodes_[id].reads, free_if_done);
  }
  return profile;
}

int64_t MemoryGraph::Peak(std::span<const int> order) const {
  return order.empty() ? 0 : std::ranges::max(LiveBytes(order));
}

}  // namespace tilerun::memory
