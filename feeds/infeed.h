#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/aligned_bytes.h"
#include "feeds/feed.h"

namespace tilerun::feeds {

// Elements that lie in arrays, one array for each leaf. The caller keeps them until Close.
struct ArraySource {
  std::vector<const std::byte*> arrays;
  int64_t epoch_length = 1;  // The elements in each array.
  int64_t length = 1;        // The elements to deliver, going round the arrays as often as needed.
};

struct InfeedOptions {
  // The depth of the queue, in batches. With 0, which needs arrays, programs read them in place.
  int64_t prefetch = 4;
  int64_t io_batch = 0;  // 0 is DefaultBatch.
  int64_t position = 0;  // The number of the first element.
  Duration timeout = kForever;
  bool synthetic = false;  // Its bytes do not count as transfers.
};

// One of the runs of a call on several devices. They use a feed in rounds: one after another, in
// the order of their numbers.
struct Participant {
  std::shared_ptr<const void> call;  // Shares an owner with the others', which outlives the call.
  int number = 0;
};

// Elements on their way from the host to programs.
class Infeed final : public Feed {
 public:
  // With arrays, an IO thread fills the queue. Without, the caller is the producer of ring().
  static absl::StatusOr<std::shared_ptr<Infeed>> Create(std::string label, ElementSpec spec,
                                                        const InfeedOptions& options,
                                                        std::optional<ArraySource> arrays = {});
  ~Infeed() override;

  absl::Status Accept(const ElementSpec& spec) override { return Compare(spec_, spec); }
  void Close() override;

  // The device side. Past the last element Dequeue is OUT_OF_RANGE. If the producer has failed,
  // both give its error once the elements before it are gone.
  absl::Status Dequeue(Leaves element, Cancelled cancelled);
  absl::StatusOr<bool> HasNext(Cancelled cancelled);

  // Whether an element is left for this participant, after one for each before it in the round.
  absl::StatusOr<bool> HasNextFor(const Participant& participant, Cancelled cancelled);
  // The first participant of a round dequeues an element, and each gets to `read` it.
  absl::Status DequeueShared(const Participant& participant, absl::FunctionRef<void(Leaves)> read,
                             Cancelled cancelled);

  // HasNext is false from now until the next launch, so a loop over the feed ends with its results.
  // Any thread may call.
  void CutShort() { is_cut_short_ = true; }
  void NoteLaunch() override;

  // In a call that spans processes, the feeds of all must give the same element to DequeueShared.
  // A Dequeue in such a call leaves the other processes' feeds where they were. Any thread may
  // call.
  void NoteOutOfStep() { is_out_of_step_.store(true, std::memory_order_relaxed); }
  absl::Status CheckInStep() const;

  // Null if there is no prefetching.
  Ring* ring() { return ring_.get(); }
  bool synthetic() const { return options_.synthetic; }
  // The number of the next element that a program will get.
  int64_t position() const;
  Stats stats() const;

 private:
  Infeed(std::string label, ElementSpec spec, const InfeedOptions& options,
         std::optional<ArraySource> arrays);

  // An element in memory of its own.
  struct Element {
    explicit Element(const ElementSpec& spec);

    AlignedBytes bytes;
    std::vector<std::byte*> leaves;
  };

  struct Round {
    std::weak_ptr<const void> call;
    int last_number = std::numeric_limits<int>::max();
    int64_t joined = 0;
    std::optional<Element> shared;
  };

  bool IsCutShort(Need need) const { return need == Need::kHasNext && is_cut_short_; }

  // These need the turn.
  Round& Join(const Participant& participant);
  absl::StatusOr<bool> AwaitElements(int64_t count, Need need, Cancelled cancelled);
  absl::StatusOr<bool> AwaitRing(Need need, Cancelled cancelled);
  absl::Status Take(Leaves element, Cancelled cancelled);

  int64_t taken() const;
  void CopyFromArray(size_t leaf, int64_t first, int64_t count, std::byte* to) const;
  absl::Status FillRing();

  const ElementSpec spec_;
  const InfeedOptions options_;
  const std::optional<ArraySource> source_;
  std::unique_ptr<Ring> ring_;
  std::atomic<int64_t> read_in_place_ = 0;
  std::atomic<bool> is_cut_short_ = false;
  std::atomic<bool> is_out_of_step_ = false;
  // Taken from the ring to see what follows them, for which it may have had no room.
  std::deque<Element> held_;
  std::atomic<int64_t> held_count_ = 0;
  std::vector<Round> rounds_;  // One for each call in flight.
  std::once_flag joined_;
  std::thread io_thread_;
};

}  // namespace tilerun::feeds
