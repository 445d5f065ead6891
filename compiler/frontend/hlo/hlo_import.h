// The front end for HLO, which TensorFlow and torch_xla send.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/frontend/expand/devices.h"
#include "compiler/ir/ir.h"

namespace tilerun::hlo {

// Reads a serialized HloModuleProto, and returns verified IR that does not refer to `bytes`. Tuples
// among the parameters and in the result are flattened, depth first. All arrays are row-major,
// whatever layouts the module asks for. Any thread may call.
//
// Errors and limits are those of mlir/mlir_import.h.
absl::StatusOr<ir::Module> ImportHlo(std::string_view bytes, const frontend::Devices& devices = {});

}  // namespace tilerun::hlo
