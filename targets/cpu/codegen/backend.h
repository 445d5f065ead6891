// LLVM's back end, set up for this host's CPU. Any thread may call.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace llvm {
class Module;
}  // namespace llvm

namespace tilerun::codegen {

// Registers the host's target with LLVM, once.
void InitializeLlvm();

enum class Output : uint8_t { kObjectFile, kAssembly };

absl::StatusOr<std::string> CompileModule(llvm::Module& module, Output output);

}  // namespace tilerun::codegen
