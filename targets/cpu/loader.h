#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "compiler/compiler.h"
#include "driver/runtime/executable.h"
#include "driver/runtime/loader.h"
#include "targets/cpu/codegen/loaded_code.h"

namespace tilerun::cpu {

// Makes the thunks that run generated code and library kernels.
class CpuLoader : public runtime::Loader {
 public:
  absl::Status Link(const proto::Program& program) override;
  absl::StatusOr<std::unique_ptr<runtime::Thunk>> Load(const proto::Thunk& thunk,
                                                       runtime::ThunkInfo info) override;

 private:
  std::unique_ptr<codegen::LoadedCode> code_;
};

// Loads a program that the CPU computes whole.
absl::StatusOr<std::unique_ptr<Executable>> Load(compiler::CompiledProgram compiled);

}  // namespace tilerun::cpu
