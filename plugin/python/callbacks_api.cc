// The C functions behind tilerun/_host_threads.py.

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "base/export.h"
#include "driver/executor/executor.h"
#include "feeds/rendezvous.h"
#include "plugin/python/report.h"

namespace tilerun::plugin {
namespace {

using feeds::Rendezvous;

// The call that this thread has taken and not yet answered.
thread_local Rendezvous::Message current_call;

absl::Status Answer(absl::StatusOr<std::string> answer) {
  Rendezvous::Shared().Answer(std::exchange(current_call, {}).key, std::move(answer));
  return absl::OkStatus();
}

}  // namespace

extern "C" {

// Waits for a program to call a host function. The operands last until this thread answers.
TILERUN_API int tilerun_take_call(int64_t* function, const char** operands, size_t* size) {
  return Report([&] {
    Executor::ServeRunsOnThisThread();
    current_call = Rendezvous::Shared().Take();
    *function = current_call.addressee;
    *operands = current_call.bytes.data();
    *size = current_call.bytes.size();
    return absl::OkStatus();
  });
}

// If this fails, the call has not been answered.
TILERUN_API int tilerun_answer_call(size_t count, const char* const* results, const size_t* sizes) {
  return Report([&] {
    std::string bytes;
    for (size_t i = 0; i < count; ++i) bytes.append(results[i], sizes[i]);
    return Answer(std::move(bytes));
  });
}

TILERUN_API int tilerun_fail_call(const char* message, size_t size) {
  return Report([&] { return Answer(absl::UnknownError({message, size})); });
}

}  // extern "C"
}  // namespace tilerun::plugin
