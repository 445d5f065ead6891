// How the runtime and generated code call each other.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace tilerun::codegen {

// Runs the steps [begin, end) of a kernel. `buffers` holds its inputs, then its outputs, each
// aligned to its element size. The caller flushes subnormals.
using KernelFunction = void (*)(std::byte* const* buffers, int64_t begin, int64_t end);

enum class LoopStatus : int32_t { kOk, kCancelled, kCalleeFailed };

struct LoopContext {
  std::byte* const* allocations;       // The run's, by index.
  const std::atomic<bool>* cancelled;  // Polled on every trip.
  int64_t* counters;                   // One for each of the loop's counters, which it adds to.
  // Runs one of the loop's callees. Returns zero on success, and must not throw.
  int32_t (*call)(LoopContext* context, int32_t callee);
  void* runtime;  // For `call`.
};

using LoopFunction = LoopStatus (*)(LoopContext* context);

}  // namespace tilerun::codegen
