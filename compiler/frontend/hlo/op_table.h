// The opcodes that the importer knows, and how each becomes IR.
#pragma once

#include <string>

#include "compiler/ir/ir.h"

namespace tilerun::hlo {

class SourceOp;

// Builds the IR for one instruction, and returns its results with tuples flattened.
using Converter = ir::Values (*)(SourceOp&);

struct OpInfo {
  Converter convert = nullptr;                 // Null for a parameter.
  ir::Opcode opcode = ir::Opcode::kUndefined;  // For converters that serve several.
  int size = 1;                                // About how many ops it becomes.
  bool has_side_effect = false;
};

// Null if the opcode is not supported.
const OpInfo* FindOpInfo(const std::string& opcode);

}  // namespace tilerun::hlo
