// What infeeds, outfeeds and host embeddings have in common.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "feeds/failure.h"
#include "feeds/ring.h"

namespace tilerun::feeds {

// The type of a feed's elements.
struct ElementSpec {
  // The host's own description, such as "float32[8,3]". Feeds only compare it and show it.
  std::string signature;
  std::vector<int64_t> leaf_bytes;

  int64_t bytes() const;
  bool operator==(const ElementSpec&) const = default;
};

struct Stats {
  int64_t elements = 0;  // That programs have dequeued or enqueued.
  int64_t queued = 0;
  int64_t capacity = 0;
  Duration device_wait{};
  Duration host_wait{};
};

// What a program is waiting for at a feed.
enum class Need : uint8_t { kNothing, kHasNext, kElement, kRoom };

struct Wait {
  Need need = Need::kNothing;
  Duration length{};  // So far.
};

// A program's end of a feed is its "device side". Any threads may call it: they take turns. Its
// waits end soon after their `cancelled` flag is set, and a call that fails has moved no element.
class Feed {
 public:
  using Cancelled = const std::atomic<bool>&;

  // `label` starts each error, as in `Infeed "train"`.
  explicit Feed(std::string label) : label_(std::move(label)) {}
  virtual ~Feed() = default;
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;

  // A program calls this before it moves elements of type `spec`.
  virtual absl::Status Accept(const ElementSpec& spec) = 0;

  // Fails the device side from now on. When it returns, the feed no longer touches memory that it
  // was lent. Any thread may call, any number of times.
  virtual void Close() = 0;

  const std::string& label() const { return label_; }

  // Any thread may call the rest.

  Wait wait() const;
  // Ends the wait that is going on, if any, with CANCELLED.
  void Interrupt() { interrupted_ = true; }

  // Set it before closing or interrupting.
  void set_excuse(Excuse excuse) { excuse_ = excuse; }
  Excuse excuse() const { return excuse_; }

  // A run has been launched on the feed, so its user has moved on from what befell earlier ones.
  virtual void NoteLaunch();
  // A run that uses the feed has failed. Whoever has closed it expects that, and is not told.
  void NoteFailure(const std::shared_ptr<Failure>& failure);
  PendingFailures& failures() { return failures_; }

 protected:
  // The right to be the device side. It costs one atomic exchange unless another run has it.
  class Turn {
   public:
    Turn(Feed& feed, Cancelled cancelled) : feed_(feed) {
      held_ = !feed.busy_.exchange(true, std::memory_order_acquire) || feed.AwaitTurn(cancelled);
    }
    ~Turn() {
      if (held_) feed_.busy_.store(false, std::memory_order_release);
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

    // Whether the holder may go on. If not, Refusal says why.
    bool ok() const { return held_ && !feed_.closed(); }

   private:
    Feed& feed_;
    bool held_;
  };

  // Shows a wait to the host for the length of a scope. It needs the turn.
  class Waiting {
   public:
    Waiting(Feed& feed, Need need);
    ~Waiting() { feed_.need_.store(Need::kNothing, std::memory_order_relaxed); }
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;

   private:
    Feed& feed_;
  };

  bool closed() const { return closed_.load(std::memory_order_relaxed); }
  void MarkClosed() { closed_ = true; }
  // Returns when no call of the device side is in progress.
  void AwaitDeviceSide();

  absl::Status Error(absl::StatusCode code, std::string_view what) const;
  // The feed is closed, or else the run is cancelled.
  absl::Status Refusal() const;
  absl::Status Compare(const ElementSpec& own, const ElementSpec& programs) const;

  // Calls `attempt` with short patiences until it succeeds, and returns false if `timeout` passes
  // first. Call it while Waiting.
  absl::StatusOr<bool> Retry(Duration timeout, Cancelled cancelled,
                             absl::FunctionRef<bool(Duration patience)> attempt) const;

 private:
  bool AwaitTurn(Cancelled cancelled);

  const std::string label_;
  std::atomic<bool> closed_ = false;
  std::atomic<Excuse> excuse_ = Excuse::kNone;
  PendingFailures failures_;
  alignas(kAlignment) std::atomic<bool> busy_ = false;
  std::atomic<bool> interrupted_ = false;
  std::atomic<Need> need_ = Need::kNothing;
  std::atomic<Doorbell::Clock::time_point> waiting_since_;
};

// How many elements make a batch that spreads the cost of a slot, yet stays in cache.
int64_t DefaultBatch(const ElementSpec& spec);

}  // namespace tilerun::feeds
