// Internal to driver/.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "driver/executor/executor_core.h"
#include "driver/executor/launch_scope.h"
#include "driver/runtime/executable.h"
#include "driver/runtime/run.h"

namespace tilerun::runtime {

// One launch on one device, as steps in the order below. A call on many devices takes each step on
// all of them before the next. Only the launching thread may call; destroy it outside any scope.
class Launcher {
 public:
  // All four must outlive it.
  Launcher(const std::shared_ptr<const LoadedProgram>& program, Executor& executor,
           std::span<TensorControl* const> arguments, const LaunchOptions& options)
      : program_(program), executor_(executor), arguments_(arguments), options_(options) {}

  Executor& executor() const { return executor_; }

  absl::Status Check();

  // If the device will not run the program, this gives the results and is the last step.
  bool IsUnattached() const { return !executor_.core().attaches() && program_->needs_device(); }
  absl::StatusOr<LaunchResult> LaunchUnattached() const;

  // May wait for a lane, for room in its queue, and for memory.
  absl::Status Prepare();
  // For the scope.
  Lane& lane() const { return *lane_; }

  // Calls `attempt`, which takes the steps below, again while memory may come free.
  template <typename Attempt>
  auto RetryWhenFull(Attempt attempt) const {
    return executor_.core().RetryWhenFull(LeastDeviceBytes(), attempt);
  }

  // Outside the scope: lets go of all that an earlier attempt took.
  void Reset();
  // Outside the scope, in place of Commit: lets go of the run, for which others may be waiting.
  void Abandon() { run_.reset(); }
  // Never waits, and changes no argument.
  absl::Status Bind(LaunchScope& scope);
  // In the same scope: queues the run, or keeps the queue for a brief one. This and Finish never
  // throw, as other devices may have their runs already: a failure now travels on the run's event.
  void Commit(LaunchScope& scope);

  // Outside the scope: does the run, if it was not queued.
  LaunchResult Finish();

 private:
  bool MayOvertake() const;
  int64_t LeastDeviceBytes() const;
  void QueueOrClaim(LaunchScope& scope);

  const std::shared_ptr<const LoadedProgram>& program_;
  Executor& executor_;
  std::span<TensorControl* const> arguments_;
  const LaunchOptions& options_;

  std::vector<TensorControl*> leaves_;  // The arguments, if some were tuples.
  const DeviceConstants* constants_ = nullptr;
  Lanes::Lease lane_;
  std::optional<Run> run_;
  bool claimed_ = false;
  absl::Status commit_status_;
  LaunchResult result_;
};

}  // namespace tilerun::runtime
