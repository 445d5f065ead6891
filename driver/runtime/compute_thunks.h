// The thunks that read and write arrays without a target's code. program.proto says what each does.
#pragma once

#include <memory>
#include <string>

#include "driver/runtime/thunk.h"

namespace tilerun::runtime {

std::unique_ptr<Thunk> MakeEvaluateThunk(ThunkInfo info);
std::unique_ptr<Thunk> MakeCopyThunk(ThunkInfo info);
std::unique_ptr<Thunk> MakeMemsetThunk(ThunkInfo info, std::string pattern);

}  // namespace tilerun::runtime
