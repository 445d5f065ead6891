#pragma once

#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "compiler/ir/ir.h"
#include "compiler/program.pb.h"
#include "driver/runtime/loader.h"
#include "driver/runtime/thunk.h"

namespace tilerun::runtime {

// The program's thunks as one sequence, not yet prepared. `ops` is by id, and must outlive them.
// It checks that they name only ops and memory that the program has.
absl::StatusOr<std::unique_ptr<Thunk>> BuildThunks(const proto::Program& program,
                                                   std::span<ir::Op* const> ops, Loader& loader);

}  // namespace tilerun::runtime
