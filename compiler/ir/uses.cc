#include "compiler/ir/uses.h"

#include "compiler/ir/queries.h"

namespace tilerun::ir {

Uses::Uses(const Block& block, Reshapes reshapes) {
  const bool sees_through = reshapes == Reshapes::kTransparent;
  const auto note = [&](const Values& values, const Op* user) {
    for (const Value* value : values) {
      Entry& entry = entries_[sees_through ? BaseOf(value) : value];
      entry = {entry.count + 1, user};
    }
  };
  for (const auto& op : block.ops) {
    if (!sees_through || op->opcode != Opcode::kReshape) note(op->operands, op.get());
  }
  note(block.results, nullptr);
}

const Op* Uses::SoleUser(const Value* value) const {
  const Entry entry = Find(value);
  return entry.count == 1 ? entry.last_user : nullptr;
}

Uses::Entry Uses::Find(const Value* value) const {
  const auto found = entries_.find(value);
  return found == entries_.end() ? Entry() : found->second;
}

}  // namespace tilerun::ir
