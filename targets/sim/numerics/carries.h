// Hands values of our own into loops and branches, whose regions see only their arguments.
#pragma once

#include <cstddef>
#include <memory>

#include "compiler/ir/ir.h"

namespace tilerun::numerics {

// Adds a last carry to a while, which the body passes on as it is. Returns the new result. Both
// regions have their new argument at its index.
inline ir::Value* AddCarry(ir::Op& loop, ir::Value* initial) {
  const auto index = static_cast<int>(loop.results.size());
  loop.operands.insert(loop.operands.begin() + index, initial);
  for (ir::Block& region : loop.regions) {
    auto& arguments = region.arguments;
    arguments.insert(arguments.begin() + index, std::make_unique<ir::Value>(initial->shape));
    for (int i = index; i < std::ssize(arguments); ++i) arguments[i]->index = i;
  }
  loop.regions[1].results.push_back(loop.regions[1].argument(index));
  return loop.AddResult(initial->shape);
}

}  // namespace tilerun::numerics
