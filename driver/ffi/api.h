// Our side of XLA's foreign function interface: the functions that a handler calls back.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "driver/executor/run_info.h"
#include "driver/ffi/registry.h"
#include "driver/ffi/tasks.h"
#include "xla/ffi/api/c_api.h"

namespace tilerun::ffi {

// What a handler's instantiate, prepare or initialize stage leaves for later stages.
struct State {
  int64_t type_id = 0;
  std::unique_ptr<void, Deleter> object = {nullptr, nullptr};
};

}  // namespace tilerun::ffi

// What the stages of one call share.
struct XLA_FFI_InvokeContext {
  const tilerun::RunInfo& run;
  // By the stage that makes each. Null for a stage that may have none in this call.
  std::array<tilerun::ffi::State*, 3> states = {};
  tilerun::ffi::TaskGroup tasks;
};

namespace tilerun::ffi {

// A frame for the execute stage, with no context, arguments, results or attributes.
XLA_FFI_CallFrame EmptyFrame();

// Frees `error`, which is null for success.
absl::Status TakeStatus(XLA_FFI_Error* error);

// Calls a handler, and waits for its tasks and its future. An exception becomes the error.
absl::Status Invoke(XLA_FFI_Handler* handler, XLA_FFI_CallFrame frame);

}  // namespace tilerun::ffi
