// LLVM's back end, set up for this host's CPU. Any thread may call.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "compiler/kernel/tiling.h"

namespace llvm {
class Module;
}  // namespace llvm

namespace tilerun::codegen {

// Registers the host's target with LLVM, once.
void InitializeLlvm();

kernel::VectorUnit HostVectorUnit();

// Whether fma is an instruction here, and not a call.
bool HostHasFma();

// Returns a relocatable object file.
absl::StatusOr<std::string> CompileModule(llvm::Module& module);

}  // namespace tilerun::codegen
