#include "targets/cpu/codegen/abi.h"

using tilerun::codegen::LoopContext;
using tilerun::codegen::LoopStatus;

// Adds one to each s32 of buffer 0, into buffer 1.
extern "C" void Increment(std::byte* const* buffers, int64_t begin, int64_t end) {
  const auto* from = reinterpret_cast<const int32_t*>(buffers[0]);
  auto* to = reinterpret_cast<int32_t*>(buffers[1]);
  for (int64_t i = begin; i < end; ++i) to[i] = from[i] + 1;
}

// Buffer 0 holds a function and its argument.
extern "C" void CallHook(std::byte* const* buffers, int64_t, int64_t) {
  const auto* words = reinterpret_cast<void* const*>(buffers[0]);
  reinterpret_cast<void (*)(void*)>(words[0])(words[1]);
}

// Runs callee 0 as often as the s32 in allocation 0 says, or for ever if that is negative.
extern "C" LoopStatus Repeat(LoopContext* context) {
  const int32_t trips = *reinterpret_cast<const int32_t*>(context->allocations[0]);
  for (int64_t trip = 0; trip != trips; ++trip, ++context->counters[0]) {
    if (context->cancelled->load()) return LoopStatus::kCancelled;
    if (context->call(context, 0) != 0) return LoopStatus::kCalleeFailed;
  }
  return LoopStatus::kOk;
}

extern "C" LoopStatus CallMissingCallee(LoopContext* context) {
  return context->call(context, 0) == 0 ? LoopStatus::kOk : LoopStatus::kCalleeFailed;
}
