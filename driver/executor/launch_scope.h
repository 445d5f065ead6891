// Internal to driver/.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "driver/executor/event.h"
#include "driver/executor/executor.h"
#include "driver/executor/tensor_control.h"

namespace tilerun {

// Takes a program's arguments and makes its results as one step, under the executor's lock. Queue
// the run before the scope ends: no other launch can then come between, so a run that reads a block
// is always ahead of the one that overwrites it. Without Commit, no argument changes.
//
// A run that overtakes, as those of a thread that serves runs do, is outside that order. It shares
// no scratch memory, overwrites no argument, and counts among the readers of those that it is
// given.
class LaunchScope {
 public:
  // Whether a run on these arguments should overtake the queue, as a callback may be waiting for
  // it: callbacks hand work to other threads. Call outside any scope.
  static bool MayOvertake(Executor& executor, std::span<TensorControl* const> arguments,
                          bool has_effects);

  LaunchScope(Executor& executor, bool overtakes);
  ~LaunchScope();

  // Each makes the run depend on an array of the executor. Claim all donations before any Read.
  absl::Status Claim(TensorControl& array);
  absl::Status Read(TensorControl& array);

  // Of an array that has been claimed or read.
  static const BlockRef& BlockOf(const TensorControl& array) { return array.owner_.block(); }
  static bool HasValue(const TensorControl& array) { return array.ready_.Succeeded(); }

  // Whether the run may overwrite a claimed block. If so, it now waits for the block's readers.
  bool TryOverwrite(MemoryBlock& block);

  // Memory for the length of the run. Runs never overlap, so those in the queue share it.
  absl::StatusOr<BlockRef> Scratch(int64_t size);

  // The run reads `block` until `done`.
  void NoteRead(MemoryBlock& block, const Event& done) const;
  // The run may wait for a function of the host until `done`.
  void NoteCallsHost(const Event& done);
  // Keeps the run behind the last of those that this thread has launched out of turn.
  void FollowOwnCallsToHost();

  TensorRef NewArray(std::shared_ptr<const Shape> shape, BlockRef block, Event ready) const;

  void DependOn(const Event& event);
  // What the run must wait for, and fail with.
  Event Dependencies() const { return Event::All(dependencies_); }

  // Makes the claimed arrays invalid. The caller holds their blocks.
  void Commit();

 private:
  const std::shared_ptr<Executor> executor_;
  const std::scoped_lock<std::mutex> lock_;
  const bool overtakes_;
  absl::InlinedVector<TensorControl*, 16> claimed_;
  absl::InlinedVector<Event, 4> dependencies_;
};

}  // namespace tilerun
