#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "compiler/frontend/expand/expansions.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {

using ir::Opcode;
using ir::Value;

Value* Clamp(ir::Builder& builder, Value* low, Value* x, Value* high) {
  const auto expanded = [&](Value* bound) {
    return bound->shape.dims.empty() ? builder.Broadcast(bound, x->shape.dims) : bound;
  };
  Value* raised = builder.Binary(Opcode::kMaximum, x, expanded(low));
  return builder.Binary(Opcode::kMinimum, raised, expanded(high));
}

}  // namespace tilerun::frontend
