#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/export.h"
#include "base/shape.h"
#include "driver/executor/event.h"
#include "driver/executor/executor.h"
#include "driver/executor/run_info.h"
#include "driver/executor/tensor_control.h"
#include "driver/runtime/profile.h"

namespace tilerun {

namespace collectives {
class Cliques;
class Member;
struct Roster;
}  // namespace collectives

namespace compiler {
struct CompiledProgram;
}  // namespace compiler

namespace ir {
struct Block;
}  // namespace ir

namespace proto {
class Program;
}  // namespace proto

namespace runtime {
class LoadedProgram;
class Loader;
struct ProgramEffects;
}  // namespace runtime

struct LaunchOptions {
  // Parameters whose arguments must stay valid, even if the program would take them as donations.
  std::span<const int64_t> keep_arguments;

  // One for each result, or none to put them all on the device.
  std::span<const Residency> result_residencies;

  // If set, the run times its thunks and fills this in before its event ends.
  std::shared_ptr<Profile> profile;

  // The rest is internal.

  // For FFI handlers. The list is copied; the objects must last until the run ends.
  std::span<const UserData> user_data;

  // For each channel of the program's sends and receives, the id of the function that the host
  // calls on it. The list is copied.
  std::span<const int64_t> host_functions;

  // For a program on several devices, this run's place among the runs of the same call.
  // LaunchTogether sets it.
  std::shared_ptr<collectives::Member> member;
};

struct LaunchResult {
  std::vector<TensorRef> results;
  Event done;              // Also the ready event of every result, except that tokens never fail.
  bool overtakes = false;  // It has effects, and a callback may be waiting for it.
};

// One device's part of a call on several.
struct DeviceLaunch {
  Executor* executor = nullptr;
  std::span<TensorControl* const> arguments;
  LaunchOptions options;
};

// A program that is ready to run: on any device, unless it has kernels of one platform. Any thread
// may call, and it may be destroyed while its runs are in flight. plugin/cpp/compile.h makes one.
class TILERUN_API Executable {
 public:
  ~Executable();

  const std::string& name() const;
  std::span<const Shape> parameter_shapes() const;
  std::span<const Shape> result_shapes() const;

  // Queues one run, behind those that this thread has launched on the device. The arguments belong
  // to `executor`, in either residency, and need not be ready. Those donated become invalid.
  //
  // If this fails, nothing was queued or donated. A failure of the run itself, or of an argument,
  // travels on `done`. It blocks while the device's queue is full, or its memory is full of what
  // queued work will free. A small program may run before this returns.
  absl::StatusOr<LaunchResult> Launch(Executor& executor, std::span<TensorControl* const> arguments,
                                      const LaunchOptions& options = {}) const;

  // The same on several devices as one step: if it fails, nothing was queued or donated on any.
  // There is a launch for each device of this process, in the order of their numbers. Without a
  // `roster`, which is internal, those are all the program's devices, and `collectives` has its
  // default options.
  absl::StatusOr<std::vector<LaunchResult>> LaunchTogether(
      std::vector<DeviceLaunch> launches,
      std::shared_ptr<const collectives::Roster> roster = nullptr) const;

  // The rest is internal.

  // Checks the program, links its code and plans its library calls.
  static absl::StatusOr<std::unique_ptr<Executable>> Load(compiler::CompiledProgram compiled,
                                                          std::unique_ptr<runtime::Loader> loader);
  // The optimised IR, with op ids and source locations.
  const ir::Block& ir() const;
  // The Program without its `ir`, whose constants would otherwise be held twice.
  const proto::Program& program() const;
  const runtime::ProgramEffects& effects() const;
  // The groups of devices that its collectives join.
  const collectives::Cliques& cliques() const;
  // All that Load was given.
  compiler::CompiledProgram ToCompiledProgram() const;

 private:
  explicit Executable(std::shared_ptr<const runtime::LoadedProgram> program);

  std::shared_ptr<const runtime::LoadedProgram> program_;
};

}  // namespace tilerun
