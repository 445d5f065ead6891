// How labels pass through pointwise ops, dots and reductions with one result.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/ir.h"
#include "targets/cpu/blocks/layout.h"

namespace tilerun::cpu {

using Layouts = std::vector<Layout>;

// Whether each element of the result comes from one element of each operand, in generated code.
bool IsPointwise(const ir::Op& op);

// The layout of the result, given one operand's. Nothing, and perhaps a `cut`, as for Reshaped.
std::optional<Layout> ResultLayout(const ir::Op& op, int operand, const Layout& layout, Part& cut);

// The dimensions of an operand that an op folds.
Dims FoldedDims(const ir::Op& op, int operand);

// The layouts of an op's operands, given its result's and that of the dimensions that it folds.
std::optional<Layouts> OperandLayouts(const ir::Op& op, const Layout& result,
                                      const Layout& folded = {});

}  // namespace tilerun::cpu
