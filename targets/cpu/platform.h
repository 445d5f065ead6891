#pragma once

#include "driver/executor/platform.h"

namespace tilerun {

// "tilecpu": the host's own CPUs and memory. Its devices share both, and each has its own queue.
Platform CpuPlatform();

}  // namespace tilerun
