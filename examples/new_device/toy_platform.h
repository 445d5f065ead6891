#pragma once

#include <tilerun/driver/executor/platform.h>

namespace toy {

// "toy". Its options are `memory_mib`, for each device, and `fuse`.
tilerun::Platform ToyPlatform();

}  // namespace toy
