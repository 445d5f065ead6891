// LLVM's back end, set up for this host's CPU. Any thread may call.
#pragma once

#include <cstdint>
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

enum class Output : uint8_t { kObjectFile, kAssembly };

absl::StatusOr<std::string> CompileModule(llvm::Module& module, Output output);

}  // namespace tilerun::codegen
