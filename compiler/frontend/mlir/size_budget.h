#pragma once

#include <cstdint>

#include "absl/container/flat_hash_set.h"
#include "compiler/ir/ir.h"

namespace tilerun::frontend {

// Bounds the memory of a program's IR while it is read. Inlined calls, tuples and splat attributes
// let a few bytes stand for any amount, so a count of ops is not enough. Constants are left out:
// they are no larger than the input.
class SizeBudget {
 public:
  explicit SizeBudget(int64_t max_bytes = int64_t{2} << 30) : max_bytes_(max_bytes) {}

  // Counts the ops at the end of `block` that it has not seen. Throws a Refusal.
  void ChargeNewOps(const ir::Block& block);

 private:
  bool Charge(const ir::Op& op);  // False if it was counted before.

  int64_t max_bytes_;
  absl::flat_hash_set<const ir::Op*> seen_;
  int64_t bytes_ = 0;
};

}  // namespace tilerun::frontend
