// The executable cache's front door. docs/cache.md has the whole picture.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/compiler.h"

namespace tilerun::cache {

// A compiled program that came with an exported executable.
struct OfferedCode {
  std::string_view key;
  std::string_view bytes;
};

// Returns what compiler::Compile would, from `offered` if that has the right key, else from the
// cache of `options`, else by compiling. The name and source lines are always those of `module`.
// Any thread may call.
absl::StatusOr<compiler::CompiledProgram> Compile(ir::Module module, const config::Options& options,
                                                  const compiler::Target& target,
                                                  const OfferedCode& offered = {});

}  // namespace tilerun::cache
