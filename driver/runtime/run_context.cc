#include "driver/runtime/run_context.h"

#include "base/float_mode.h"
#include "base/tasks/trace.h"
#include "driver/executor/executor_core.h"
#include "driver/runtime/thunk.h"

namespace tilerun::runtime {
namespace {

RunInfo DescribeNewRun(ExecutorCore& core, const RunBindings& bindings) {
  static std::atomic<int64_t> next_id = 1;
  const DeviceDescription& device = core.allocator().description();
  return {
      device.platform,    device.ordinal,        next_id.fetch_add(1, std::memory_order_relaxed),
      bindings.user_data, &core.rounding_keys(), bindings.logical_device};
}

bool IsEmpty(const RunExtras& extras) {
  return extras.profile == nullptr && extras.mirror == nullptr;
}

}  // namespace

RunContext::RunContext(ExecutorCore& core, std::span<std::byte* const> allocations,
                       int counter_count, const RunBindings& bindings, const RunExtras& extras)
    : core_(core),
      bindings_(bindings),
      info_(DescribeNewRun(core, bindings)),
      allocations_(allocations),
      cancelled_(bindings.cancelled),
      extras_(extras),
      is_plain_(IsEmpty(extras) && !tasks::IsTracing()),
      may_reorder_(IsEmpty(extras) && core.allocator().description().is_host),
      counters_(counter_count) {
  if (bindings.member != nullptr) busy_.emplace();
}

RunContext::RunContext(const RunContext& run, std::span<std::byte* const> allocations,
                       int counter_count)
    : core_(run.core_),
      bindings_(run.bindings_),
      info_(run.info_),
      allocations_(allocations),
      cancelled_(run.cancelled_),
      counters_(counter_count) {}

void RunContext::CountTraffic(const LinkStats& traffic) const {
  // If the host works on copies, the mirror has counted the bytes that crossed the host link.
  const bool works_in_place = core_.allocator().description().host_can_use_addresses;
  core_.allocator().CountTraffic(
      works_in_place ? traffic : LinkStats{.bytes_from_peers = traffic.bytes_from_peers});
}

void RunContext::Fork(const Thunk& thunk) {
  WorkQueue& queue = core_.SideQueue(thunk.stream_id());
  queue.WaitForRoom();
  Event& tail = TailOf(thunk.stream_id());
  tail = queue.Push({.after = tail, .work = [this, &thunk](const absl::Status& start) {
                       const ScopedFlushSubnormals flush;
                       return start.ok() ? thunk.Execute(*this) : start;
                     }});
}

absl::Status RunContext::Join(uint32_t stream_id) { return TailOf(stream_id).Await(); }

absl::Status RunContext::JoinAll() {
  absl::Status status;
  for (const auto& [stream_id, tail] : tails_) status.Update(tail.Await());
  return status;
}

Event& RunContext::TailOf(uint32_t stream_id) {
  for (auto& [id, tail] : tails_) {
    if (id == stream_id) return tail;
  }
  return tails_.emplace_back(stream_id, Event()).second;
}

absl::Status RunCancelled() {
  return absl::CancelledError("the run was cancelled, by an interrupt or as its device was closed");
}

}  // namespace tilerun::runtime
