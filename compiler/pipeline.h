// Runs a target's list of passes.
#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "compiler/ir/ir.h"

namespace tilerun::compiler {

struct Pass {
  std::string_view name;
  std::function<void(ir::Block& main)> run;
  // Asked when the pass has its turn. Without it, the pass always runs.
  std::function<bool(const ir::Block& main)> applies;
};

// Sees the program first as "import", and then after each pass that runs. Its error stops them.
using Observer = absl::FunctionRef<absl::Status(std::string_view stage, const ir::Block& main)>;

inline absl::Status Unobserved(std::string_view, const ir::Block&) { return absl::OkStatus(); }

// After each pass, removes dead ops and verifies. It fails if a pass needs an array past the limit
// on size.
absl::Status RunPasses(std::span<const Pass> passes, ir::Block& main,
                       Observer observe = Unobserved);

}  // namespace tilerun::compiler
