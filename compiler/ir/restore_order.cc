#include "compiler/ir/restore_order.h"

#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace tilerun::ir {

void RestoreOrder(Block& block) {
  absl::flat_hash_map<const Op*, size_t> positions;
  std::vector<const Op*> effect_before(block.ops.size());
  for (const Op* last_effect = nullptr; const auto& op : block.ops) {
    if (HasSideEffect(*op)) effect_before[positions.size()] = std::exchange(last_effect, op.get());
    positions.emplace(op.get(), positions.size());
  }
  std::vector<std::unique_ptr<Op>> unplaced = std::exchange(block.ops, {});
  for (size_t next = 0; next < unplaced.size(); ++next) {
    for (std::vector<size_t> stack = {next}; !stack.empty();) {
      const size_t top = stack.back();
      const auto wait_for = [&](const Op* op) {
        if (op != nullptr && unplaced[positions[op]] != nullptr) stack.push_back(positions[op]);
      };
      if (unplaced[top] != nullptr) {
        wait_for(effect_before[top]);
        for (const Value* operand : unplaced[top]->operands) wait_for(operand->producer);
        if (stack.back() != top) continue;
        block.ops.push_back(std::move(unplaced[top]));
      }
      stack.pop_back();
    }
  }
}

}  // namespace tilerun::ir
