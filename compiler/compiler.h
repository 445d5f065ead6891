// The compiler's front door: a module in, a Program out.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/ir.h"
#include "compiler/program.pb.h"
#include "compiler/target.h"
#include "config/options.pb.h"

namespace tilerun::compiler {

inline constexpr int kProgramVersion = 1;

// A Program with the side table of what it leaves out.
struct CompiledProgram {
  proto::Program program;
  std::string name;
  std::vector<ir::Location> locations;  // By SourceLocation::origin. Some may be null.
};

// Sets each op's SourceLocation::origin, and returns the locations by it. Compile starts with this.
std::vector<ir::Location> MarkOrigins(const ir::Block& main);

// Any thread may call.
absl::StatusOr<CompiledProgram> Compile(ir::Module module, const config::Options& options,
                                        const Target& target);

// For targets. Makes the module one device's, as spmd::Partition does, and refuses one whose sizes
// a pass could not add up.
absl::Status Partition(ir::Module& module, const config::Options& options);

}  // namespace tilerun::compiler
