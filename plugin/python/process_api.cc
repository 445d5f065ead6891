// The C functions behind tilerun/_process.py and tilerun/_exit.py.

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <exception>

#include "base/export.h"
#include "plugin/fork.h"
#include "plugin/pjrt/waiters.h"
#include "plugin/python/report.h"

namespace tilerun::plugin {
namespace {

std::atomic<int (*)()> python_is_finalizing = nullptr;
std::atomic<pid_t> finalizing_thread = 0;
std::atomic<std::terminate_handler> earlier_handler = std::abort;
std::atomic<int> status_for_success = 0;

void SleepOrTerminate() {
  if (gettid() != finalizing_thread && python_is_finalizing.load()() != 0) {
    for (;;) pause();
  }
  earlier_handler.load()();
}

// glibc lets a handler call exit again. The other handlers still run, and the last status counts.
void ReplaceSuccess(int status, void*) {
  if (status % 256 == 0) std::exit(status_for_success);
}

}  // namespace

extern "C" {

TILERUN_API int tilerun_check_not_forked() { return Report(CheckNotForked); }

// Only for a child that has just been forked.
TILERUN_API void tilerun_fail_waiters() { pjrt::FailWaitersAfterFork(); }

// Has the process exit with `status` where it would have given 0. Python's own hooks at exit cannot
// change that without cutting its shutdown short.
TILERUN_API void tilerun_fail_at_exit(int status) {
  if (status_for_success.exchange(status) == 0) on_exit(ReplaceSuccess, nullptr);
}

// Call once, on the thread that is about to finalize Python. Before 3.14, that ends each thread
// that asks for the GIL by unwinding it, which terminates the process if the thread is inside
// jaxlib. Such a thread now sleeps instead, as it does in later versions.
TILERUN_API void tilerun_spare_daemon_threads(int (*is_finalizing)()) {
  python_is_finalizing = is_finalizing;
  finalizing_thread = gettid();
  earlier_handler = std::set_terminate(SleepOrTerminate);
}

}  // extern "C"

}  // namespace tilerun::plugin
