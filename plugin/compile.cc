#include "plugin/compile.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "compiler/compiler.h"
#include "compiler/frontend/hlo/hlo_import.h"
#include "compiler/frontend/mlir/mlir_import.h"
#include "config/chips.h"
#include "driver/executor/executor_core.h"
#include "targets/cpu/loader.h"
#include "targets/cpu/target.h"
#include "targets/external/loader.h"
#include "targets/external/target.h"
#include "targets/sim/device/trace_compile.h"
#include "targets/sim/target.h"

namespace tilerun::plugin {
namespace {

bool IsSimulated(const Executor& device) { return device.description().platform == "tilesim"; }

absl::StatusOr<std::shared_ptr<const compiler::Target>> ExternalTargetOf(
    const Executor& device, const config::Options& options) {
  std::shared_ptr<const DeviceTarget> own;
  if (const auto& make_target = device.core().compute().make_target) {
    TILERUN_ASSIGN_OR_RETURN(own, make_target(options));
  }
  return std::make_shared<external::ExternalTarget>(device.description().platform, std::move(own));
}

}  // namespace

absl::StatusOr<ir::Module> Import(std::string_view format, std::string_view program,
                                  const frontend::Devices& devices) {
  if (format == "mlir") return frontend::ImportMlirBytecode(program, devices);
  if (format == "hlo") return hlo::ImportHlo(program, devices);
  return absl::UnimplementedError(absl::StrFormat(
      "programs in the format \"%s\" are not supported; allowed: mlir, hlo", format));
}

absl::StatusOr<std::shared_ptr<const compiler::Target>> TargetOf(const Executor& device,
                                                                 const config::Options& options) {
  if (device.description().platform == "tilecpu") return std::make_shared<cpu::CpuTarget>();
  if (!IsSimulated(device)) return ExternalTargetOf(device, options);
  TILERUN_ASSIGN_OR_RETURN(config::Chip chip,
                           config::ResolveChip(options, device.description().ordinal));
  return std::make_shared<sim::SimTarget>(std::move(chip));
}

absl::StatusOr<std::unique_ptr<Executable>> BuildExecutable(ir::Module module,
                                                            const Executor& device,
                                                            const config::Options& options,
                                                            const compiler::Target& target,
                                                            const cache::OfferedCode& offered) {
  const auto compile = [&] { return cache::Compile(std::move(module), options, target, offered); };
  TILERUN_ASSIGN_OR_RETURN(
      compiler::CompiledProgram compiled,
      IsSimulated(device) ? sim::TraceCompile(device, module, compile) : compile());
  const std::shared_ptr<const DeviceLoader>& loader = device.core().compute().loader;
  if (loader == nullptr) return cpu::Load(std::move(compiled));
  return Executable::Load(std::move(compiled),
                          external::MakeLoader(device.description().platform, loader));
}

}  // namespace tilerun::plugin
