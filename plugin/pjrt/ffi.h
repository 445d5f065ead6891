// PJRT's FFI extension, for clients written in C or C++. JAX registers through tilerun/_ffi.py.
#pragma once

#include <span>

#include "driver/executor/run_info.h"
#include "xla/pjrt/c/pjrt_c_api.h"

namespace tilerun::pjrt {

// Returns a table that lasts as long as the process, and links to `next`. Call it once.
PJRT_Extension_Base* FfiExtension(PJRT_Extension_Base* next);

void BindExecuteContexts(PJRT_Api& api);

// `context` may be null.
std::span<const UserData> UserDataOf(const PJRT_ExecuteContext* context);

}  // namespace tilerun::pjrt
