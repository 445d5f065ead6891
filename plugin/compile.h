// The one way from a framework's program to a loaded one: import, look up, compile, load. Any
// thread may call.
#pragma once

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/export.h"
#include "compiler/frontend/expand/devices.h"
#include "compiler/target.h"
#include "config/options.pb.h"
#include "driver/cache/compile.h"
#include "driver/executor/executor.h"
#include "driver/runtime/executable.h"

namespace tilerun::plugin {

// `format` is "mlir" or "hlo".
absl::StatusOr<ir::Module> Import(std::string_view format, std::string_view program,
                                  const frontend::Devices& devices = {});

// Here and below, `options` are that one device's.
TILERUN_API absl::StatusOr<std::shared_ptr<const compiler::Target>> TargetOf(
    const Executor& device, const config::Options& options);

// Compiles through the cache, and loads.
TILERUN_API absl::StatusOr<std::unique_ptr<Executable>> BuildExecutable(
    ir::Module module, const Executor& device, const config::Options& options,
    const compiler::Target& target, const cache::OfferedCode& offered = {});

}  // namespace tilerun::plugin
