#include "plugin/cpp/compile.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "config/options.h"
#include "plugin/compile.h"

namespace tilerun {

absl::StatusOr<std::unique_ptr<Executable>> CompileStableHlo(
    std::string_view bytecode, std::span<const std::shared_ptr<Executor>> devices,
    const config::Options& options) {
  if (devices.empty() || std::ranges::count(devices, nullptr) > 0) {
    return absl::InvalidArgumentError("a program needs one device or more, and none may be null");
  }
  return CatchAll([&]() -> absl::StatusOr<std::unique_ptr<Executable>> {
    TILERUN_RETURN_IF_ERROR(config::Validate(options));
    TILERUN_ASSIGN_OR_RETURN(
        ir::Module module,
        plugin::Import("mlir", bytecode, {.partition_count = static_cast<int>(devices.size())}));
    // One program serves all its devices, so it must fit the one with the least memory.
    const Executor& smallest = **std::ranges::min_element(
        devices, {}, [](const auto& device) { return device->description().memory_bytes; });
    const config::Options own =
        config::WithDefaults(config::ForDevice(options, smallest.description().ordinal));
    TILERUN_ASSIGN_OR_RETURN(const auto target, plugin::TargetOf(smallest, own));
    return plugin::BuildExecutable(std::move(module), smallest, own, *target);
  });
}

}  // namespace tilerun
