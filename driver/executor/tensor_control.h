#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/export.h"
#include "base/shape.h"
#include "driver/executor/event.h"
#include "driver/executor/executor.h"
#include "driver/executor/memory.h"
#include "driver/executor/memory_block.h"

namespace tilerun {

class TensorControl;
using TensorRef = std::shared_ptr<TensorControl>;

// Lends an array's memory to code outside Tilerun. While it lives the memory is neither freed nor
// overwritten, even if the array is deleted or donated or its executor is gone.
class ExternalReference {
 public:
  // Dense and row-major. It holds the array's value once the array's ready event has succeeded.
  std::byte* data() const { return owner_.block()->data(); }

 private:
  friend class TensorControl;
  explicit ExternalReference(BlockOwner owner) : owner_(std::move(owner)) {}

  BlockOwner owner_;
};

// An immutable array that belongs to one device, or a tuple of them. Its value may still be in the
// making: whatever uses it waits for ready(), and fails if that does. Any thread may call.
//
// Its memory is released once it has been deleted, donated or dropped, and queued work has let go.
// Using it after deletion or donation is INVALID_ARGUMENT.
class TILERUN_API TensorControl {
  struct Key {};  // Keeps the constructors to this class and its friends.

 public:
  // Copies an array that is laid out with `byte_strides`, or densely if there are none. It is done
  // with `data` when it returns.
  static absl::StatusOr<TensorRef> FromHost(Executor& executor, Shape shape, const std::byte* data,
                                            std::span<const int64_t> byte_strides = {},
                                            Residency residency = Residency::kDevice);

  // Uses the caller's dense array in place, and never writes to it. `data` must be aligned to the
  // element size, and the device must be the host unless `residency` is kHost. `release` runs, on
  // any thread, when the memory is no longer needed; it does not run if this fails. An array of
  // s4 or u4 is copied, as a device stores those two to a byte.
  static absl::StatusOr<TensorRef> WrapForeign(Executor& executor, Shape shape, std::byte* data,
                                               std::function<void()> release,
                                               Residency residency = Residency::kDevice);

  // The elements, which may be tuples, belong to `executor`. A program takes a tuple as its leaves.
  static absl::StatusOr<TensorRef> Tuple(Executor& executor, std::vector<TensorRef> elements);

  Executor& executor() const { return *executor_; }
  bool is_tuple() const { return shape_ == nullptr; }
  std::span<const TensorRef> elements() const { return elements_; }

  // Of an array. These stay valid after deletion.
  const Shape& shape() const;
  Residency residency() const { return residency_; }

  // Ends when the value has been computed. It is an error after deletion or donation.
  Event ready() const;

  // Whether the device holds a value that the host has not seen: one that a program wrote and that
  // has not gone to the host since. Never so for memory that is the host's own.
  bool IsDirty() const;

  // Writes the array to `data`, with `byte_strides` or densely, once it is ready. Leave that memory
  // alone until the event ends. The array may be deleted or donated meanwhile.
  Event CopyToHost(std::byte* data, std::span<const int64_t> byte_strides = {}) const;

  // Queues a copy to any device of any platform, this one included.
  absl::StatusOr<TensorRef> CopyTo(Executor& executor,
                                   Residency residency = Residency::kDevice) const;

  // Whether the bytes are in the host's own memory, as AddExternalReference requires.
  bool IsOnHost() const;
  // Refuses s4 and u4.
  absl::StatusOr<ExternalReference> AddExternalReference() const;
  // Where the bytes are, on any device. Nothing keeps them there.
  absl::StatusOr<std::byte*> UnsafeAddress() const;

  // Deleting a tuple deletes its elements. Deleting twice does nothing.
  void Delete();
  // Whether it, or any element, has been deleted or donated.
  bool IsDeleted() const;

  TensorControl(Key, std::shared_ptr<Executor> executor, std::shared_ptr<const Shape> shape,
                BlockOwner owner, Event ready);
  TensorControl(Key, std::shared_ptr<Executor> executor, std::vector<TensorRef> elements);

 private:
  friend class LaunchScope;
  enum class State : uint8_t { kLive, kClaimed, kDonated, kDeleted };

  // Arranges for `copy` to run once the array is ready, and to end `done`. A `quick` one may run on
  // any thread. The caller holds the executor's lock, which this releases.
  void ScheduleRead(std::unique_lock<std::mutex>& lock,
                    std::function<absl::Status(const BlockRef&)> copy, const Event& done,
                    bool quick) const;

  // The caller holds the executor's lock.
  absl::Status CheckLiveArray() const;

  const std::shared_ptr<Executor> executor_;
  const std::shared_ptr<const Shape> shape_;  // Null for a tuple.
  const std::vector<TensorRef> elements_;
  const Residency residency_ = Residency::kDevice;

  // Guarded by the executor's lock, so that a launch takes one lock for all its arguments.
  State state_ = State::kLive;  // kClaimed only inside a LaunchScope that means to take it.
  BlockOwner owner_;
  Event ready_;

  // Made for a callback, or by a run that overtook. Constant once anyone else can see the array.
  bool is_out_of_turn_ = false;
};

}  // namespace tilerun
