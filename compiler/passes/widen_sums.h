#pragma once

#include "compiler/ir/rewrite.h"

namespace tilerun::passes {

// `x` in its ir::SummingType. A constant stays one, since passes look at the inits of sums.
ir::Value* WidenForSum(ir::Builder& b, ir::Value* x);

// What WidenSums does to one op, even to a scatter that adds to no element twice.
ir::Replacement WidenSum(const ir::Op& op, ir::Builder& b);

}  // namespace tilerun::passes
