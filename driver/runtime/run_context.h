// Internal to driver/.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/fixed_array.h"
#include "absl/status/status.h"
#include "base/tasks/busy.h"
#include "driver/executor/event.h"
#include "driver/executor/memory.h"
#include "driver/executor/run_info.h"
#include "driver/runtime/profile.h"
#include "driver/runtime/run_observer.h"

namespace tilerun {
class ExecutorCore;
namespace collectives {
class Member;
}  // namespace collectives
}  // namespace tilerun

namespace tilerun::runtime {

class EffectfulRun;
class Mirror;
class ModelledRun;
class Thunk;

// A range of one of the program's allocations.
struct Slice {
  uint32_t allocation = 0;
  int64_t offset = 0;
  int64_t size = 0;

  bool Overlaps(const Slice& other) const {
    return allocation == other.allocation && offset < other.offset + other.size &&
           other.offset < offset + size;
  }
};

// What a launch binds to its run, which outlives the RunContext.
struct RunBindings {
  const std::atomic<bool>& cancelled;
  std::shared_ptr<Profile> profile;
  std::vector<UserData> user_data;
  std::vector<int64_t> host_functions;
  std::shared_ptr<collectives::Member> member;
  LogicalDevice logical_device;
  std::shared_ptr<ModelledRun> modelled;  // Null unless the device is simulated.
  std::shared_ptr<EffectfulRun> effects;  // Null unless the program has some.
};

// What a run does besides its work. Each may be null.
struct RunExtras {
  Mirror* mirror = nullptr;
  Profile* profile = nullptr;
  std::vector<Span>* spans = nullptr;  // Only with a profile.
};

// The state of one run. Thunks that run at once share it, and each touches only its own counters
// and its own line of the profile.
class RunContext {
 public:
  RunContext(ExecutorCore& core, std::span<std::byte* const> allocations, int counter_count,
             const RunBindings& bindings, const RunExtras& extras);
  // For a part of `run` that has memory of its own, and that nothing observes. It may be on any
  // thread.
  RunContext(const RunContext& run, std::span<std::byte* const> allocations, int counter_count);

  const RunInfo& info() const { return info_; }
  const RunBindings& bindings() const { return bindings_; }
  ExecutorCore& core() const { return core_; }

  std::byte* const* allocations() const { return allocations_.data(); }
  std::byte* Address(const Slice& slice) const {
    return allocations_[slice.allocation] + slice.offset;
  }

  // Of the first list, and then the second.
  absl::FixedArray<std::byte*> Addresses(std::span<const Slice> first,
                                         std::span<const Slice> second = {}) const {
    absl::FixedArray<std::byte*> addresses(first.size() + second.size());
    std::byte** next = addresses.data();
    for (const Slice& slice : first) *next++ = Address(slice);
    for (const Slice& slice : second) *next++ = Address(slice);
    return addresses;
  }

  // Bytes that a thunk has moved on or off the device.
  void CountTraffic(const LinkStats& traffic) const;

  // Undefined until the thunks that reserved them have been initialised.
  int64_t* counters() { return counters_.data(); }
  // Null unless the run is profiled.
  Profile* profile() const { return extras_.profile; }
  std::vector<Span>* spans() const { return extras_.spans; }
  // Null if the host does all the work, on the device's memory in place.
  Mirror* mirror() const { return extras_.mirror; }
  // It has none of the three, and its tasks are not being traced.
  bool is_plain() const { return is_plain_; }
  // Whether independent thunks may run in any order, and on other threads.
  bool may_reorder() const { return may_reorder_; }

  // Set when this run is to stop. Nothing is notified, so a thunk that blocks must poll it.
  const std::atomic<bool>& cancelled() const { return cancelled_; }
  bool IsCancelled() const { return cancelled_.load(std::memory_order_relaxed); }

  // Only the run's own thread may call these three. Fork starts `thunk` on the stream that it
  // names; the joins wait, and return the stream's first error.
  void Fork(const Thunk& thunk);
  absl::Status Join(uint32_t stream_id);
  absl::Status JoinAll();

 private:
  Event& TailOf(uint32_t stream_id);

  ExecutorCore& core_;
  const RunBindings& bindings_;
  const RunInfo info_;
  const std::span<std::byte* const> allocations_;
  const std::atomic<bool>& cancelled_;
  const RunExtras extras_;
  const bool is_plain_ = true;
  const bool may_reorder_ = false;
  absl::FixedArray<int64_t> counters_;
  std::optional<ScopedBusy> busy_;
  std::vector<std::pair<uint32_t, Event>> tails_;  // The last thunk started on each side stream.
};

// The error of a run that has seen IsCancelled.
absl::Status RunCancelled();

}  // namespace tilerun::runtime
