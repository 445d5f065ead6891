// The ops that the importer knows, and how each becomes IR.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "compiler/frontend/mlir/bytecode.h"
#include "compiler/ir/ir.h"

namespace tilerun::frontend {

class SourceOp;

// Builds the IR for one op, and returns its results with tuples flattened. Throws a Refusal.
using Converter = ir::Values (*)(SourceOp&);

struct OpInfo {
  struct Property {
    std::string_view name;
    std::optional<ir::Attr> attr;  // Set if the IR has an attribute of this name.
  };

  Converter convert = nullptr;       // Null for functions and returns, which the importer handles.
  std::optional<ir::Opcode> opcode;  // Set if the IR has an op of this name.
  std::vector<Property> properties;  // In the order of their encoding.
};

// Null if the op is unknown.
const OpInfo* FindOpInfo(const Bytecode::OpName& name);

// "add" for "add_v1".
std::string_view WithoutVersion(std::string_view name);

}  // namespace tilerun::frontend
