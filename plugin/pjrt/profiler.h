// Rows for our devices in the traces of jax.profiler.
#pragma once

#include <string>

#include "plugin/recorder.h"
#include "xla/pjrt/c/pjrt_c_api.h"

namespace tilerun::pjrt {

// Returns a table that lasts as long as the process, and links to `next`. Call it once.
PJRT_Extension_Base* ProfilerExtension(PJRT_Extension_Base* next);

// A serialized XSpace. An event of tilesim lasts for its modelled time. It starts when the host
// asked for it or when the one before it ends, whichever is later, so that it lines up with the
// host's rows.
std::string ToXSpace(const plugin::Recorder& recorder);

}  // namespace tilerun::pjrt
