// Internal to driver/.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/compiler.h"
#include "driver/runtime/buffer_plan.h"
#include "driver/runtime/device_constants.h"
#include "driver/runtime/loader.h"
#include "driver/runtime/profile.h"
#include "driver/runtime/program_effects.h"
#include "driver/runtime/thunk.h"

namespace tilerun::runtime {

// The contents of an Executable, which its queued runs share. Any thread may call.
class LoadedProgram {
 public:
  static absl::StatusOr<std::shared_ptr<const LoadedProgram>> Load(
      compiler::CompiledProgram compiled, std::unique_ptr<Loader> loader);

  // Without the proto's IR.
  const compiler::CompiledProgram& compiled() const { return compiled_; }
  const ir::Block& ir() const { return ir_; }
  std::span<const Shape> parameter_shapes() const { return parameter_shapes_; }
  std::span<const Shape> result_shapes() const { return result_shapes_; }
  const BufferPlan& plan() const { return plan_; }
  const ProgramEffects& effects() const { return effects_; }
  // No other program of this process has it, or will. It is positive.
  int64_t number() const { return number_; }

  const collectives::Cliques& cliques() const { return cliques_; }

  // Whether a run is sure to end soon, with no effect but its results.
  bool is_brief() const { return is_brief_; }

  // Not so if it only hands back arguments and constants, or only does arithmetic on scalars.
  bool needs_device() const { return needs_device_; }

  // Places them on first use. They stay for as long as the program.
  absl::StatusOr<const DeviceConstants*> ConstantsOn(ExecutorCore& core) const;

  // Visits the thunks in the order of a Profile.
  void WalkThunks(absl::FunctionRef<void(const Thunk&)> visit) const { Walk(*root_, visit); }

  // Counts a run in the tally of ops. A script may end before its last runs have begun.
  void NoteLaunch() const;

  // Takes the thunks through one run, on this thread.
  absl::Status Execute(ExecutorCore& core, std::span<std::byte* const> allocations,
                       const RunBindings& bindings, Mirror* mirror) const;

 private:
  absl::Status ReadProgram();
  absl::Status PrepareThunks();
  absl::Status ExecuteThunks(ExecutorCore& core, std::span<std::byte* const> allocations,
                             const RunBindings& bindings, const RunExtras& extras) const;
  absl::StatusOr<std::unique_ptr<DeviceConstants>> Place(ExecutorCore& core) const;
  const DeviceConstants* FindConstants(const ExecutorCore& core) const;

  static inline std::atomic<int64_t> count_ = 0;
  const int64_t number_ = ++count_;
  compiler::CompiledProgram compiled_;
  ir::Block ir_;
  std::vector<Shape> parameter_shapes_;
  std::vector<Shape> result_shapes_;
  BufferPlan plan_;
  ProgramEffects effects_;
  bool is_brief_ = false;
  bool needs_device_ = true;
  std::optional<size_t> fingerprint_;  // See ModelledProgram::Traits.

  std::unique_ptr<Loader> loader_;
  std::unique_ptr<Thunk> root_;
  std::vector<const Thunk*> staged_;
  collectives::Cliques cliques_;
  int counter_count_ = 0;

  mutable std::mutex mutex_;  // Guards `constants_`.
  mutable std::vector<std::unique_ptr<DeviceConstants>> constants_;
};

}  // namespace tilerun::runtime
