// The order of the passes.
#pragma once

#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "compiler/ir/ir.h"
#include "config/options.pb.h"

namespace tilerun::compiler {

// Sees the program first as "import", and then after each pass that runs. Its error stops them.
using Observer = absl::FunctionRef<absl::Status(std::string_view stage, const ir::Block& main)>;

inline absl::Status Unobserved(std::string_view, const ir::Block&) { return absl::OkStatus(); }

// Runs the passes that `options` call for. It fails if a pass needs an array past the limit on
// size.
absl::Status Optimize(ir::Block& main, const config::Options& options,
                      Observer observe = Unobserved);

// Does only what any compiler would do. The simulator plans from the result, so neither an engine
// nor tuning for the CPU moves an estimate.
absl::Status OptimizeForPlanning(ir::Block& main, const config::Options& options,
                                 Observer observe = Unobserved);

// Of the passes that either may run, with repeats.
std::vector<std::string_view> PassNames();

}  // namespace tilerun::compiler
