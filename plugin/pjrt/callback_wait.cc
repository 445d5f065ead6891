#include "plugin/pjrt/callback_wait.h"

#include <atomic>
#include <chrono>
#include <ctime>
#include <future>
#include <memory>

#include "base/spin.h"
#include "driver/runtime/program_effects.h"

namespace tilerun::pjrt {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::microseconds kSpin{50};
constexpr std::chrono::seconds kPatience{10};
// A process is idle if it uses less than 1% of one CPU for this long.
constexpr std::chrono::milliseconds kWindow{250};
constexpr std::clock_t kIdleTicks = CLOCKS_PER_SEC / 100 * kWindow.count() / 1000;

std::atomic<bool> finishes_callbacks = false;

bool WaitWhileBusy(const Event& done, Clock::time_point deadline) {
  if (SpinUntil(kSpin, [&] { return done.IsReady(); })) return true;
  const auto ended = std::make_shared<std::promise<void>>();
  const std::future<void> future = ended->get_future();
  done.OnReady([ended](const absl::Status&) { ended->set_value(); });
  while (Clock::now() < deadline) {
    const std::clock_t before = std::clock();
    if (future.wait_for(kWindow) == std::future_status::ready) return true;
    if (std::clock() - before < kIdleTicks) break;
  }
  return false;
}

}  // namespace

void FinishCallbacksInCalls() { finishes_callbacks = true; }

void WaitForCallbacks(const Executable& executable, std::span<const LaunchResult> runs,
                      bool as_xla_cpu) {
  // A run with feeds needs its caller to serve them.
  if (!executable.effects().lasting || executable.effects().uses_feeds) return;
  const Clock::time_point deadline = Clock::now() + kPatience;
  for (const LaunchResult& run : runs) {
    const bool awaits_end =
        finishes_callbacks.load(std::memory_order_relaxed) ||
        ((as_xla_cpu || run.overtakes) &&
         WaitWhileBusy(run.done, run.overtakes ? Clock::time_point::max() : deadline));
    if (!awaits_end) break;
    run.done.Await().IgnoreError();  // The results have it.
  }
}

}  // namespace tilerun::pjrt
