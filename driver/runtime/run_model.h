// The seam through which a simulator follows a device's runs. Internal to driver/.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "driver/executor/allocator.h"
#include "driver/executor/device_model.h"
#include "driver/runtime/profile.h"

namespace tilerun::compiler {
struct CompiledProgram;
}  // namespace tilerun::compiler

namespace tilerun::runtime {

// One booked run. If it is destroyed without End, it never started.
class ModelledRun {
 public:
  virtual ~ModelledRun() = default;

  // Whether Begin will keep its caller waiting.
  virtual bool Stalls() const = 0;

  // Before the first thunk. If this fails, no thunk runs.
  virtual absl::Status Begin(const std::atomic<bool>& cancelled) = 0;

  // Whether the thunks must call Deliver.
  virtual bool InspectsBytes() const = 0;
  // As DeviceModel::Deliver, for what a thunk sends to the host or gets from it. Any thread.
  virtual absl::Status Deliver(std::span<std::byte> arrived) = 0;

  // Once for each loop and branch, after the last thunk.
  virtual void Count(const Profile::BranchCount& count) = 0;

  // After the last thunk: the op of this origin used a feed that stands for no transfer.
  virtual void SpareLink(int origin) = 0;

  // Last, even after a failure. Returns the outcome of the run.
  virtual absl::Status End(absl::Status outcome) = 0;
};

// What a model keeps of one program, for one device.
class ModelledProgram {
 public:
  struct Traits {
    bool needs_device = true;     // See LoadedProgram.
    bool talks_to_host = false;   // Through feeds or callbacks.
    int64_t constant_bytes = 0;   // That were placed in device memory.
    int64_t temporary_bytes = 0;  // Of the code that the host runs.
    // Of the IR with its constants, if the program was compiled for this model.
    std::optional<size_t> fingerprint;
  };

  // An argument or a result. One block may be listed several times.
  struct Operand {
    const BlockRef* block = nullptr;
    bool read = false;  // The run needs the value that the block holds before it.
    bool written = false;
  };

  virtual ~ModelledProgram() = default;

  // Call both under one hold of the executor's lock, and then queue the run. If the check passes
  // the booking, which is as those of a DeviceModel, cannot fail.
  virtual absl::Status CheckRun(std::span<const Operand> operands) const = 0;
  virtual std::shared_ptr<ModelledRun> BookRun(std::span<const Operand> operands) = 0;
};

// The model of a device that follows runs too.
class RunModel : public DeviceModel {
 public:
  // `allocator` is the device's, and must outlive the result and its runs.
  virtual absl::StatusOr<std::unique_ptr<ModelledProgram>> Study(
      const compiler::CompiledProgram& program, ModelledProgram::Traits traits,
      Allocator& allocator) = 0;
};

}  // namespace tilerun::runtime
