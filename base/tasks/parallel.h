// Sharing a loop among the process's compute threads. Any thread may call.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace tilerun {

// How many threads may work on one loop, the caller's among them. No result may depend on it.
int ThreadCount();

// Calls task(0) to task(count - 1) with subnormals flushed, and returns when all have ended. If one
// throws, the first exception is rethrown, and tasks that had not begun may be skipped.
//
// Loops may nest, and may come from many threads at once: they share the threads that are free.
// The caller may be left with every task, so a task must never wait for one that has not begun.
// Neighbouring tasks tend to run on one thread, and on the same one as in the loop before.
void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task);

}  // namespace tilerun
