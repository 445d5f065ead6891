// Internal to driver/.
#pragma once

#include <memory>

#include "driver/runtime/thunk.h"

namespace tilerun::runtime {

// Runs the nested thunks with the outcome that their order gives. On the host, those that are
// independent run side by side where that saves time.
std::unique_ptr<Thunk> MakeSequenceThunk(ThunkInfo info);

}  // namespace tilerun::runtime
