// The thunks that decide when others run. program.proto says what each does.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "driver/runtime/thunk.h"

namespace tilerun::runtime {

// The nested thunks are the condition and the body.
std::unique_ptr<Thunk> MakeWhileThunk(ThunkInfo info);
// The nested thunks are the branches.
std::unique_ptr<Thunk> MakeConditionalThunk(ThunkInfo info);
std::unique_ptr<Thunk> MakeWaitForStreamsThunk(ThunkInfo info, std::vector<uint32_t> stream_ids);

}  // namespace tilerun::runtime
