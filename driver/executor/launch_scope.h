// Internal to driver/.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "driver/executor/event.h"
#include "driver/executor/executor.h"
#include "driver/executor/lanes.h"
#include "driver/executor/tensor_control.h"

namespace tilerun {

// Takes a program's arguments and makes its results as one step, under the executor's lock, and
// finds what the run must wait for on other lanes. Queue the run before the scope ends: no other
// launch can then come between, so a run that reads a block is always ahead of the one that
// overwrites it. Without Commit, no argument changes.
//
// A run that overtakes, as those of a thread that serves runs do, is outside the order of its
// thread's runs and of collectives, and overwrites no argument.
class LaunchScope {
 public:
  // Whether a run on these arguments should overtake, as it works on what a callback handed to this
  // thread, and the callback may be waiting for it. Call outside any scope.
  static bool MayOvertake(Executor& executor, std::span<TensorControl* const> arguments);

  LaunchScope(Executor& executor, Lane& lane);
  ~LaunchScope();

  // Each makes the run depend on an array of the executor. Claim all donations before any Read.
  absl::Status Claim(TensorControl& array);
  absl::Status Read(TensorControl& array);

  // Of an array that has been claimed or read.
  static const BlockRef& BlockOf(const TensorControl& array) { return array.owner_.block(); }
  static bool HasValue(const TensorControl& array) { return array.ready_.Succeeded(); }

  // Whether the run may overwrite a claimed block. If so, it now waits for the block's readers.
  bool TryOverwrite(MemoryBlock& block);

  // Memory for the length of the run. Those of one lane share it.
  absl::StatusOr<BlockRef> Scratch(int64_t size);

  // Whether a callback of another lane's run may be waiting for this one.
  bool MayServeCallback() const;

  // Each is about the run, which ends with `done`. It is the last on its lane; it reads `block`; it
  // may wait for a function of the host; and it has collectives, so it follows the last such run.
  void NoteRun(const Event& done) const { lane_.last_run = done; }
  void NoteRead(MemoryBlock& block, const Event& done) const;
  void NoteCallsHost(const Event& done) const { lane_.last_call_to_host = done; }
  void NoteCollectives(const Event& done);

  TensorRef NewArray(std::shared_ptr<const Shape> shape, BlockRef block, Event ready) const;

  const Lane& lane() const { return lane_; }

  void DependOn(const Event& event);
  // What the run must wait for, and fail with.
  Event Dependencies() const { return Event::All(dependencies_); }

  // Makes the claimed arrays invalid. The caller holds their blocks.
  void Commit();

 private:
  bool IsBeside(const RunOnLane& run) const { return run.lane != &lane_ && !run.done.IsReady(); }
  // Waits for `event`, whatever its outcome.
  void Follow(const Event& event);

  const std::shared_ptr<Executor> executor_;
  const std::scoped_lock<std::mutex> lock_;
  Lane& lane_;
  absl::InlinedVector<TensorControl*, 16> claimed_;
  absl::InlinedVector<Event, 4> dependencies_;
  std::vector<Event> followed_;
};

}  // namespace tilerun
