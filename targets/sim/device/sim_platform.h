#pragma once

#include "driver/executor/platform.h"

namespace tilerun {

// "tilesim": simulated chips, each with a finite memory of its own behind a host link.
Platform SimPlatform();

}  // namespace tilerun
