#include "feeds/outfeed.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_format.h"
#include "base/arithmetic.h"
#include "base/log.h"
#include "base/status.h"

namespace tilerun::feeds {
namespace {

constexpr Duration kSilentWait = std::chrono::milliseconds(750);

Ring::Size RingSize(const ElementSpec& spec, const OutfeedOptions& options) {
  if (options.last_only) return {.slots = 2};  // The old element stays until the new one is in.
  const int64_t elements = (options.capacity_bytes - 1) / std::max<int64_t>(spec.bytes(), 1) + 1;
  const int64_t batch = std::clamp<int64_t>(elements / 16, 1, DefaultBatch(spec));
  // A slot that is partly taken is not free yet, so one more keeps the promised capacity.
  return {CeilDiv(elements, batch) + (batch > 1 ? 1 : 0), batch};
}

}  // namespace

absl::Status Outfeed::Accept(const ElementSpec& spec) {
  const std::scoped_lock lock(spec_mutex_);
  if (has_spec_) return Compare(spec_, spec);
  const Ring::Size size = RingSize(spec, options_);
  TILERUN_RETURN_IF_ERROR(WithContext(Ring::Validate(spec.leaf_bytes, size), label()));
  spec_ = spec;
  ring_ = std::make_unique<Ring>(spec.leaf_bytes, size);
  has_spec_ = true;
  spec_known_.Ring();
  return absl::OkStatus();
}

void Outfeed::Close() {
  MarkClosed();
  if (has_spec_) ring_->Finish(absl::OkStatus());
  AwaitDeviceSide();
}

absl::Status Outfeed::Enqueue(ConstLeaves element, Cancelled cancelled) {
  const Turn turn(*this, cancelled);
  if (!turn.ok()) return Refusal();
  if (options_.last_only) return Replace(element) ? absl::OkStatus() : Refusal();
  return ring_->Push(element, {}) ? absl::OkStatus() : PushWhenRoom(element, cancelled);
}

bool Outfeed::Replace(ConstLeaves element) {
  const std::scoped_lock lock(consumer_mutex_);
  const bool has_old = ring_->Peek({}).count > 0;
  if (!ring_->Push(element, {})) return false;
  if (has_old) ring_->Release(1);
  replaced_.Ring();
  return true;
}

absl::Status Outfeed::PushWhenRoom(ConstLeaves element, Cancelled cancelled) {
  const Waiting waiting(*this, Need::kRoom);
  const auto push = [&](Duration patience) { return ring_->Push(element, patience); };
  const Duration silent = has_warned_ ? options_.timeout : std::min(kSilentWait, options_.timeout);
  TILERUN_ASSIGN_OR_RETURN(bool pushed, Retry(silent, cancelled, push));
  if (!pushed && silent < options_.timeout) {
    has_warned_ = true;
    Log(LogLevel::kWarning, "%s is full, so its program waits until it is drained", label());
    TILERUN_ASSIGN_OR_RETURN(pushed, Retry(options_.timeout - silent, cancelled, push));
  }
  if (pushed) return absl::OkStatus();
  return Error(absl::StatusCode::kResourceExhausted,
               absl::StrFormat("is full at %d bytes, and was not drained for %g s; drain it during "
                               "the run, or raise its capacity or timeout",
                               options_.capacity_bytes,
                               std::chrono::duration<double>(options_.timeout).count()));
}

int64_t Outfeed::Await(Duration patience) {
  const auto deadline = Doorbell::Clock::now() + patience;
  if (!spec_known_.SleepUntil(deadline, [this] { return has_spec_.load(); })) return 0;
  if (options_.last_only) {
    replaced_.SleepUntil(deadline, [this] { return stats().queued > 0; });
  } else {
    const std::scoped_lock lock(consumer_mutex_);
    ring_->Peek(deadline - Doorbell::Clock::now());
  }
  return stats().queued;
}

int64_t Outfeed::Take(Leaves arrays, int64_t limit) {
  if (!has_spec_) return 0;
  const std::scoped_lock lock(consumer_mutex_);
  int64_t taken = 0;
  while (taken < limit) {
    const Ring::Window window = ring_->Peek({});
    const int64_t count = std::min(window.count, limit - taken);
    if (count == 0) break;
    for (size_t leaf = 0; leaf < arrays.size(); ++leaf) {
      const int64_t bytes = spec_.leaf_bytes[leaf];
      if (bytes == 0) continue;
      std::memcpy(arrays[leaf] + taken * bytes, ring_->Address(window, leaf), count * bytes);
    }
    ring_->Release(count);
    taken += count;
  }
  return taken;
}

Stats Outfeed::stats() const {
  if (!has_spec_) return {};
  const int64_t released = ring_->released();
  const int64_t committed = ring_->committed();
  const int64_t capacity = options_.last_only ? 1 : ring_->capacity();
  return {.elements = committed,
          .queued = std::min(committed - released, capacity),
          .capacity = capacity,
          .device_wait = ring_->producer_wait(),
          .host_wait = ring_->consumer_wait()};
}

}  // namespace tilerun::feeds
