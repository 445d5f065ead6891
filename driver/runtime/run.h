// Internal to driver/.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "driver/executor/launch_scope.h"
#include "driver/runtime/executable.h"
#include "driver/runtime/loaded_program.h"

namespace tilerun::runtime {

// One run of a program: the memory that it holds, and what it does with it. One thread at a time
// may call. Destroy it outside any LaunchScope.
class Run {
 public:
  // All four must live until Execute returns. Call on the launching thread.
  Run(const LoadedProgram& program, const DeviceConstants& constants, ExecutorCore& core,
      const std::atomic<bool>& cancelled);

  // Takes the arguments, whose number and shapes have been checked, and finds memory for all else.
  // Returns the results, which are ready with `done`.
  absl::StatusOr<std::vector<TensorRef>> Bind(LaunchScope& scope,
                                              std::span<TensorControl* const> arguments,
                                              const LaunchOptions& options, const Event& done);

  // Tells the device's model, if it has one, of a run that is bound and will now be queued or done.
  // Call in the same scope, before Commit.
  void Book() {
    if (constants_.modelled != nullptr)
      bindings_.modelled = constants_.modelled->BookRun(Operands());
  }

  // After Book: whether the launching thread may call Execute, and so spare a hand-off.
  bool IsBrief() const;

  // Once the scope's dependencies have ended, with the outcome `start`. If that is an error, the
  // run only passes it on. It never throws.
  absl::Status Execute(const absl::Status& start);

  // The bytes that Bind allocated for this run alone.
  int64_t fresh_bytes() const { return fresh_bytes_; }

 private:
  using Copies = std::vector<std::pair<BlockRef, BlockRef>>;  // From, to.

  bool IsDonation(size_t parameter, const LaunchOptions& options) const;
  absl::Status TakeArguments(LaunchScope& scope, std::span<TensorControl* const> arguments,
                             const LaunchOptions& options);
  absl::Status BindAllocation(size_t index, LaunchScope& scope, const LaunchOptions& options);
  absl::StatusOr<BlockRef> BlockForResult(int result, const LaunchOptions& options);
  absl::StatusOr<BlockRef> AllocateFresh(int64_t size, Residency residency);
  std::vector<ModelledProgram::Operand> Operands() const;
  void ListEffects(LaunchScope& scope, std::span<TensorControl* const> arguments);
  bool HasArenaOnStack() const;
  absl::Status ExecuteOnModel();
  absl::Status ExecuteThunks();
  absl::Status ExecuteMirrored();
  void NoteTraffic();

  const LoadedProgram& program_;
  const DeviceConstants& constants_;
  ExecutorCore& core_;
  RunBindings bindings_;

  // Both by allocation. The program holds the constants, so they have no block here.
  absl::InlinedVector<BlockRef, 8> blocks_;
  absl::InlinedVector<std::byte*, 8> addresses_;
  Copies copies_before_;  // Of parameters that the program overwrites and others can still see.
  Copies copies_after_;   // Of results that cannot stay where the program leaves them.
  int64_t fresh_bytes_ = 0;
  int64_t launched_at_;  // On the clock of the FailureLog.
};

}  // namespace tilerun::runtime
