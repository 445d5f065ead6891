// A batch is a dimension that runs through a loop, from its carries through its ops and back, as
// the one that `vmap` adds does. Its members are the positions along it.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "compiler/ir/ir.h"

namespace tilerun::cpu {

struct Batch {
  static constexpr int64_t kAbsent = -1;

  int64_t DimOf(const ir::Value* value) const {
    const auto found = dims.find(value);
    return found != dims.end() ? found->second : kAbsent;
  }
  bool IsIn(const ir::Value* value) const { return dims.contains(value); }
  bool Touches(const ir::Op& op) const;

  int64_t size = 0;
  absl::flat_hash_map<const ir::Value*, int64_t> dims;  // Of the arrays that have it.
  // The ops in which a member of a result depends on other members, or which do not keep the batch.
  absl::flat_hash_set<const ir::Op*> mixing;
};

// A copy of a loop that a pass may change. It is in `block`, whose arguments are the
// loop's operands and whose results are the loop's. No broadcast in it has two uses, since those
// would tie dimensions together that only happen to be as long.
struct LoopCopy {
  explicit LoopCopy(
      const ir::Op& original, absl::FunctionRef<void(ir::Block&)> change = [](ir::Block&) {});

  // The few that most arrays have, of at least that size. No array has one of them twice.
  std::vector<Batch> FindBatches(int64_t least_size) const;

  ir::Block block;
};

// Whether the op is a loop that may have a batch of that size, and whose arrays are not too large
// to copy.
bool IsWorthSearching(const ir::Op& op, int64_t least_size);

// Visits the ops of a block and of its loops and cases, with a guess at how often each runs.
void ForEachRun(const ir::Block& block, absl::FunctionRef<void(ir::Op&, double runs)> visit,
                double runs = 1);

}  // namespace tilerun::cpu
