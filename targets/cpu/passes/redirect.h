#pragma once

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/ir.h"

namespace tilerun::cpu {

using Redirections = absl::flat_hash_map<const ir::Value*, ir::Value*>;

// Replaces these values among the operands of a block's ops, and among its results.
inline void Redirect(ir::Block& block, const Redirections& redirections) {
  const auto redirect = [&](ir::Values& values) {
    for (ir::Value*& value : values) {
      if (const auto found = redirections.find(value); found != redirections.end())
        value = found->second;
    }
  };
  for (const auto& op : block.ops) redirect(op->operands);
  redirect(block.results);
}

}  // namespace tilerun::cpu
