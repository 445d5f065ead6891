#pragma once

#include <string>

namespace tilerun::cache {

// Names the build of the library that holds `address`. If the linker gave that no build id, each
// call makes up another. Any thread may call.
std::string BuildIdAt(const void* address);

}  // namespace tilerun::cache
