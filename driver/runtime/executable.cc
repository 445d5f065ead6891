#include "driver/runtime/executable.h"

#include <utility>

#include "base/status.h"
#include "compiler/compiler.h"
#include "compiler/ir/serialize.h"
#include "driver/runtime/launcher.h"
#include "driver/runtime/loaded_program.h"

namespace tilerun {

using runtime::LoadedProgram;

absl::StatusOr<std::unique_ptr<Executable>> Executable::Load(
    compiler::CompiledProgram compiled, std::unique_ptr<runtime::Loader> loader) {
  TILERUN_ASSIGN_OR_RETURN(auto program,
                           LoadedProgram::Load(std::move(compiled), std::move(loader)));
  return std::unique_ptr<Executable>(new Executable(std::move(program)));
}

Executable::Executable(std::shared_ptr<const LoadedProgram> program)
    : program_(std::move(program)) {}

Executable::~Executable() = default;

const std::string& Executable::name() const { return program_->compiled().name; }
std::span<const Shape> Executable::parameter_shapes() const { return program_->parameter_shapes(); }
std::span<const Shape> Executable::result_shapes() const { return program_->result_shapes(); }
const ir::Block& Executable::ir() const { return program_->ir(); }
const proto::Program& Executable::program() const { return program_->compiled().program; }
const runtime::ProgramEffects& Executable::effects() const { return program_->effects(); }
const collectives::Cliques& Executable::cliques() const { return program_->cliques(); }

compiler::CompiledProgram Executable::ToCompiledProgram() const {
  compiler::CompiledProgram compiled = program_->compiled();
  *compiled.program.mutable_ir() = ir::ToProto(ir());
  return compiled;
}

absl::StatusOr<LaunchResult> Executable::Launch(Executor& executor,
                                                std::span<TensorControl* const> arguments,
                                                const LaunchOptions& options) const {
  if (cliques().device_count() > 1 || !cliques().empty()) {
    TILERUN_ASSIGN_OR_RETURN(std::vector<LaunchResult> results,
                             LaunchTogether({{&executor, arguments, options}}));
    return std::move(results[0]);
  }
  auto launch = CatchAll([&]() -> absl::StatusOr<LaunchResult> {
    runtime::Launcher launcher(program_, executor, arguments, options);
    TILERUN_RETURN_IF_ERROR(launcher.Check());
    if (launcher.IsUnattached()) return launcher.LaunchUnattached();
    TILERUN_RETURN_IF_ERROR(launcher.Prepare());
    return launcher.RetryWhenFull([&]() -> absl::StatusOr<LaunchResult> {
      launcher.Reset();
      {
        LaunchScope scope(executor, launcher.lane());
        TILERUN_RETURN_IF_ERROR(launcher.Bind(scope));
        launcher.Commit(scope);
      }
      return launcher.Finish();
    });
  });
  if (!launch.ok()) return WithContext(launch.status(), "launching " + name());
  return launch;
}

}  // namespace tilerun
