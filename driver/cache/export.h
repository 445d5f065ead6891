// Exported executables: the portable program and the code compiled from it. Any thread may call.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "driver/cache/compile.h"
#include "driver/cache/recipe.h"
#include "driver/cache/stored.pb.h"
#include "driver/runtime/executable.h"

namespace tilerun::cache {

// `module` is the recipe's program, as imported.
// Leaves out what only a framework knows: the names, and its own compile options.
absl::StatusOr<proto::ExportedExecutable> Export(const Recipe& recipe, ir::Module module,
                                                 const Executable& executable);

// To and from the bytes of a file.
absl::StatusOr<std::string> Serialize(const proto::ExportedExecutable& exported);
absl::StatusOr<proto::ExportedExecutable> Parse(std::string_view file);

// One device's `options`, with those that affect compiling replaced by the writer's.
absl::StatusOr<config::Options> WithOptionsOf(const proto::ExportedExecutable& exported,
                                              config::Options options);

// It points into `exported`.
OfferedCode CodeOf(const proto::ExportedExecutable& exported);

// Refuses a program that calls back into the process that made it.
absl::Status CheckNoHostFunctions(const proto::ExportedExecutable& exported);

// The same, and refuses one for several devices, whose arguments a framework must split.
absl::Status CheckRunsAlone(const proto::ExportedExecutable& exported);

}  // namespace tilerun::cache
