// The seam between the compiler and a kind of machine. targets/ has the other side.
#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/ir/ir.h"
#include "compiler/program.pb.h"
#include "config/options.pb.h"

namespace tilerun::compiler {

// Any thread may call.
class Target {
 public:
  virtual ~Target() = default;

  // For the cache's key: all that Lower depends on, but for the build of this library and for the
  // module without its names and source lines.
  virtual std::string Identity(const ir::Module& module, const config::Options& options) const = 0;

  // Whether a module of a few ops is lowered about as fast as a file is written.
  virtual bool IsQuickFor(const ir::Module& module, const config::Options& options) const = 0;

  // From an imported module on whole arrays. `options` have their defaults, and `locations` are by
  // SourceLocation::origin.
  virtual absl::StatusOr<proto::Program> Lower(ir::Module module, const config::Options& options,
                                               std::span<const ir::Location> locations) const = 0;
};

}  // namespace tilerun::compiler
