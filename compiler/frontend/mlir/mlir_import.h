#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/frontend/expand/devices.h"
#include "compiler/ir/ir.h"

namespace tilerun::frontend {

// Reads a StableHLO portable artifact (MLIR bytecode in the VHLO dialect), and
// returns verified IR that does not refer to `bytecode`. Any thread may call.
//
// Damaged input gives INVALID_ARGUMENT. What is not supported gives UNIMPLEMENTED, with the op's
// name and the user's source line. A program past the limits gives RESOURCE_EXHAUSTED.
absl::StatusOr<ir::Module> ImportMlirBytecode(std::string_view bytecode,
                                              const Devices& devices = {});

}  // namespace tilerun::frontend
