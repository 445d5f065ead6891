#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/ir/ir.h"

namespace tilerun::ir {

// Reads what printer.h writes, and verifies it. The result means the same, and prints the same. An
// error gives the line and the column. Text in which a large constant was left out is refused.
//
// Text that is written by hand may be shorter. It may leave out the module around the functions, a
// function's result types, the types of operands, and empty lists. It may give values any names,
// fill a constant with one element, and hold comments.
absl::StatusOr<Block> Parse(std::string_view text);

}  // namespace tilerun::ir
