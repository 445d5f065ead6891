// How long a call waits for a run that has callbacks. Any thread may call.
#pragma once

#include <span>

#include "driver/runtime/executable.h"

namespace tilerun::pjrt {

// From now on, each such call returns only after its run, for a process that may be killed at any
// time between two calls.
void FinishCallbacksInCalls();

// Call with all the runs of one call. XLA:CPU finishes them before it returns, and libraries have
// come to count on that, so `as_xla_cpu` waits too. It gives up if a callback seems to be waiting
// for the caller: when the process is idle, or after ten seconds. A call that overtakes waits on
// any platform, and without the limit of time: nothing else puts its callbacks before the end of
// the one that may be waiting for it.
void WaitForCallbacks(const Executable& executable, std::span<const LaunchResult> runs,
                      bool as_xla_cpu);

}  // namespace tilerun::pjrt
