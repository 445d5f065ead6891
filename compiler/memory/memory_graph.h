// What the passes of this folder know of a block: which ops take memory, and which hold it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/ir.h"

namespace tilerun::memory {

// A view takes no memory, but keeps that of its operand, if it has one, alive.
bool IsView(const ir::Op& op);

// Whether the op does little work for each element of its one result.
bool IsCheap(const ir::Op& op);

// The value that `value` is a view of, or else itself.
const ir::Value* Viewed(const ir::Value* value);

// Leaves out views, dead ops and the block's arguments. It is stale once the block changes.
class MemoryGraph {
 public:
  struct Node {
    ir::Op* op = nullptr;
    std::vector<int> reads;  // Arrays, each once.
    std::vector<int> writes;
    std::vector<int> before;  // Nodes, each once: its operands' and the previous side effect.
    std::vector<int> after;
    bool has_side_effect = false;
  };
  struct Array {
    const ir::Value* value = nullptr;
    int64_t bytes = 0;
    int writer = 0;
    std::vector<int> readers;  // In order.
    bool is_result = false;    // Of the block, and so never freed.
  };

  // With kStored, the block's results are freed like any other array.
  enum class Results : uint8_t { kKept, kStored };

  explicit MemoryGraph(const ir::Block& block, Results results = Results::kKept);

  const std::vector<Node>& nodes() const { return nodes_; }  // In the block's order.
  const std::vector<Array>& arrays() const { return arrays_; }

  // The array that holds `value`, or -1.
  int ArrayOf(const ir::Value* value) const;

  // 0, 1, 2 and so on.
  std::vector<int> BlockOrder() const;

  // The bytes that are alive while each node of `order` runs.
  std::vector<int64_t> LiveBytes(std::span<const int> order) const;
  int64_t Peak(std::span<const int> order) const;

 private:
  void AddNode(ir::Op& op, int& last_effect);

  std::vector<Node> nodes_;
  std::vector<Array> arrays_;
  absl::flat_hash_map<const ir::Value*, int> array_of_;
};

}  // namespace tilerun::memory
