#include "compiler/compiler.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "compiler/ir/control_flow.h"
#include "compiler/spmd/partition.h"
#include "config/options.h"

namespace tilerun::compiler {
namespace {

// Far below the largest int64, so that passes and planners can add up sizes without a check.
constexpr double kMaxProgramBytes = 0x1p60;

absl::Status CheckSize(const ir::Module& module) {
  double bytes = 0;
  const auto add = [&](const auto& values) {
    for (const auto& value : values) bytes += static_cast<double>(value->shape.byte_size());
  };
  add(module.main.arguments);
  ir::Walk(module.main, [&](const ir::Op& op) {
    add(op.results);
    for (const ir::Block& region : op.regions) add(region.arguments);
  });
  if (bytes <= kMaxProgramBytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrFormat("the arrays of %s add up to %.0f bytes, and the limit is %.0f", module.name,
                      bytes, kMaxProgramBytes));
}

}  // namespace

std::vector<ir::Location> MarkOrigins(const ir::Block& main) {
  std::vector<ir::Location> locations;
  for (ir::Op* op : ir::NumberOps(main)) {
    // A model of a device knows loops and branches by their origins.
    if (op->location != nullptr || ir::IsLoopOrCase(op->opcode)) {
      auto marked =
          std::make_shared<ir::SourceLocation>(op->location ? *op->location : ir::SourceLocation());
      marked->origin = op->id;
      op->location = std::move(marked);
    }
    locations.push_back(op->location);
  }
  return locations;
}

absl::StatusOr<CompiledProgram> Compile(ir::Module module, const config::Options& options,
                                        const Target& target) {
  return CatchAll([&]() -> absl::StatusOr<CompiledProgram> {
    module.donations.resize(module.main.arguments.size());
    CompiledProgram compiled = {.name = module.name, .locations = MarkOrigins(module.main)};
    TILERUN_ASSIGN_OR_RETURN(
        compiled.program,
        target.Lower(std::move(module), config::WithDefaults(options), compiled.locations));
    return compiled;
  });
}

absl::Status Partition(ir::Module& module, const config::Options& options) {
  TILERUN_RETURN_IF_ERROR(spmd::Partition(module, options));
  return CheckSize(module);
}

}  // namespace tilerun::compiler
