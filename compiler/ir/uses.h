#pragma once

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/ir.h"

namespace tilerun::ir {

// Who reads the values of one block, as it was when this was made. Each operand is a use, and so is
// each of the block's results.
class Uses {
 public:
  // With kTransparent, a reshape is no user, and its users count as those of its BaseOf.
  enum class Reshapes : uint8_t { kOpaque, kTransparent };

  explicit Uses(const Block& block, Reshapes reshapes = Reshapes::kOpaque);

  int Count(const Value* value) const { return Find(value).count; }

  // The op that has the value's only use. Null if there are more or none, or if it is a result.
  const Op* SoleUser(const Value* value) const;

 private:
  struct Entry {
    int count = 0;
    const Op* last_user = nullptr;
  };

  Entry Find(const Value* value) const;

  absl::flat_hash_map<const Value*, Entry> entries_;
};

}  // namespace tilerun::ir
