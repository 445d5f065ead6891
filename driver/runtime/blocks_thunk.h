// Internal to driver/.
#pragma once

#include <memory>

#include "compiler/program.pb.h"
#include "driver/runtime/thunk.h"

namespace tilerun::runtime {

// `body` addresses the allocations that program.proto gives it. It is not among the nested thunks,
// as it runs on many threads at once and in other memory.
std::unique_ptr<Thunk> MakeBlocksThunk(ThunkInfo info, const proto::Thunk::Blocks& blocks,
                                       std::unique_ptr<Thunk> body);

}  // namespace tilerun::runtime
