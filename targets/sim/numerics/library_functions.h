// JAX writes one call of a function as many ops. These tell them from ops that the user wrote.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/ir.h"

namespace tilerun::numerics {

// Whether two ops have one place in the user's code. A formula that the user spelled out has a
// column for each op.
bool ComeFromOneCall(const ir::Op& x, const ir::Op& y);

// Whether the op neither mixes nor reorders elements.
bool KeepsPositions(const ir::Op& op);

// The calls in one block, as it was when this was made.
class LibraryCalls {
 public:
  // Where the ways from an op's results leave its call.
  struct Fate {
    ir::Values outcomes;
    bool keeps_positions = true;  // Every op on every way does.
    bool meets_select = false;
  };

  // The part of a call that computes one op's operands.
  struct Function {
    std::vector<const ir::Op*> ops;  // In their order, and without the op itself.
    ir::Values inputs;               // The floats that come from outside, but for scalar constants.
  };

  explicit LibraryCalls(const ir::Block& block);

  // Null if the user sees the op's result. That of a loop or a branch is never null.
  const Fate* FateOf(const ir::Op& op) const;

  Function Behind(const ir::Op& op) const;

  bool Precedes(const ir::Op& x, const ir::Op& y) const {
    return positions_.at(&x) < positions_.at(&y);
  }

 private:
  absl::flat_hash_map<const ir::Op*, size_t> positions_;
  absl::flat_hash_map<const ir::Op*, Fate> fates_;
};

// Whether `last` ends a function of single elements that selects among cases, and was not given a
// NaN or an infinity as a constant.
bool IsFunctionByCases(const ir::Op& last, const LibraryCalls::Function& function);

}  // namespace tilerun::numerics
