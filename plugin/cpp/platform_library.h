// A platform in a shared library of its own, which JAX can then use. See docs/new-device.md.
#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "base/export.h"
#include "driver/executor/platform.h"

// Write this once in the library, outside any namespace. `make_platform` returns a
// tilerun::Platform. The CMake package defines TILERUN_ABI, which changes whenever a public header
// does.
#define TILERUN_PLATFORM_LIBRARY(make_platform)                                                   \
  extern "C" TILERUN_API const char* tilerun_platform_abi() { return TILERUN_ABI; }               \
  extern "C" TILERUN_API void tilerun_make_platform(std::optional<tilerun::Platform>* platform) { \
    platform->emplace((make_platform)());                                                         \
  }

namespace tilerun {

// Loads such a library for good, and registers its platform, which must be called `name`. Any
// thread may call.
TILERUN_API absl::Status LoadPlatformLibrary(const std::string& name, const std::string& path);

}  // namespace tilerun
