#include "feeds/feed.h"

#include <algorithm>
#include <numeric>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/spin.h"

namespace tilerun::feeds {
namespace {

// How soon a sleeping wait notices that its run is cancelled.
constexpr Duration kCancelLatency = std::chrono::milliseconds(50);

}  // namespace

int64_t ElementSpec::bytes() const { return std::reduce(leaf_bytes.begin(), leaf_bytes.end()); }

bool Feed::AwaitTurn(Cancelled cancelled) {
  const auto take = [this] { return !busy_.exchange(true, std::memory_order_acquire); };
  if (SpinUntil(std::chrono::microseconds(50), take)) return true;
  for (Duration nap = std::chrono::microseconds(50); !take();
       nap = std::min(2 * nap, kCancelLatency / 10)) {
    if (cancelled) return false;
    std::this_thread::sleep_for(nap);
  }
  return true;
}

Feed::Waiting::Waiting(Feed& feed, Need need) : feed_(feed) {
  feed.interrupted_.store(false, std::memory_order_relaxed);
  feed.waiting_since_.store(Doorbell::Clock::now(), std::memory_order_relaxed);
  feed.need_.store(need, std::memory_order_release);
}

Wait Feed::wait() const {
  const Need need = need_.load(std::memory_order_acquire);
  if (need == Need::kNothing) return {};
  return {need, Doorbell::Clock::now() - waiting_since_.load(std::memory_order_relaxed)};
}

void Feed::NoteLaunch() {
  failures_.DropSeen();
  Excuse past = Excuse::kUserKnows;
  if (!closed()) excuse_.compare_exchange_strong(past, Excuse::kNone);
}

void Feed::NoteFailure(const std::shared_ptr<Failure>& failure) {
  if (!closed()) failures_.Add(failure);
}

void Feed::AwaitDeviceSide() {
  const std::atomic<bool> never = false;
  const Turn turn(*this, never);
}

absl::Status Feed::Error(absl::StatusCode code, std::string_view what) const {
  return {code, absl::StrCat(label_, " ", std::string(what))};
}

absl::Status Feed::Refusal() const {
  return closed() ? Error(absl::StatusCode::kFailedPrecondition, "is closed")
                  : Error(absl::StatusCode::kCancelled, "stopped waiting: the run was cancelled");
}

absl::Status Feed::Compare(const ElementSpec& own, const ElementSpec& programs) const {
  if (own == programs) return absl::OkStatus();
  return Error(absl::StatusCode::kInvalidArgument,
               absl::StrCat("holds ", own.signature, ", but the program has ", programs.signature));
}

absl::StatusOr<bool> Feed::Retry(Duration timeout, Cancelled cancelled,
                                 absl::FunctionRef<bool(Duration)> attempt) const {
  const auto deadline = Doorbell::Clock::now() + timeout;
  for (Duration left = timeout;; left = deadline - Doorbell::Clock::now()) {
    if (closed() || cancelled || interrupted_) return Refusal();
    // Short waits come first, so that a queue of runs can be cancelled quickly, one after another.
    const Duration slice = std::clamp(timeout - left, kCancelLatency / 25, kCancelLatency);
    if (attempt(std::min(left, slice))) return true;
    if (left <= Duration::zero()) return false;
  }
}

int64_t DefaultBatch(const ElementSpec& spec) {
  constexpr int64_t kBatchBytes = 256 << 10;
  constexpr int64_t kMaxBatch = 1024;
  return std::clamp<int64_t>(kBatchBytes / std::max<int64_t>(spec.bytes(), 1), 1, kMaxBatch);
}

}  // namespace tilerun::feeds
