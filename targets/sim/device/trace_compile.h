#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/compiler.h"
#include "driver/executor/executor.h"

namespace tilerun::sim {

// Returns what `compile` does, which may consume `module`. If the device keeps a trace, the compile
// and its plan go into that, even if the program was refused. Any thread may call.
absl::StatusOr<compiler::CompiledProgram> TraceCompile(
    const Executor& executor, const ir::Module& module,
    absl::FunctionRef<absl::StatusOr<compiler::CompiledProgram>()> compile);

// `listener` is called on the compiling thread, under no lock, once a refusal for memory has been
// recorded. It must last as long as the process.
void SetRefusalListener(void (*listener)());

}  // namespace tilerun::sim
