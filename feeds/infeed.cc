#include "feeds/infeed.h"

#include <pthread.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status.h"

namespace tilerun::feeds {

absl::StatusOr<std::shared_ptr<Infeed>> Infeed::Create(std::string label, ElementSpec spec,
                                                       const InfeedOptions& options,
                                                       std::optional<ArraySource> arrays) {
  if (options.position < 0) return absl::InvalidArgumentError("the position is negative");
  if (arrays && (arrays->arrays.size() != spec.leaf_bytes.size() ||
                 (arrays->epoch_length < 1 && arrays->length > 0))) {
    return absl::InvalidArgumentError("each leaf needs an array with elements in it");
  }
  const Ring::Size size = {options.prefetch,
                           options.io_batch == 0 ? DefaultBatch(spec) : options.io_batch};
  const bool queues = options.prefetch != 0 || !arrays;
  if (queues) TILERUN_RETURN_IF_ERROR(Ring::Validate(spec.leaf_bytes, size));

  std::shared_ptr<Infeed> feed(
      new Infeed(std::move(label), std::move(spec), options, std::move(arrays)));
  if (queues) feed->ring_ = std::make_unique<Ring>(feed->spec_.leaf_bytes, size);
  if (queues && feed->source_) {
    feed->io_thread_ = std::thread([self = feed.get()] {
      pthread_setname_np(pthread_self(), "tilerun-infeed");
      self->ring_->Finish(CatchAll([self] { return self->FillRing(); }));
    });
  }
  return feed;
}

Infeed::Infeed(std::string label, ElementSpec spec, const InfeedOptions& options,
               std::optional<ArraySource> arrays)
    : Feed(std::move(label)),
      spec_(std::move(spec)),
      options_(options),
      source_(std::move(arrays)) {}

Infeed::~Infeed() { Close(); }

void Infeed::Close() {
  MarkClosed();
  // Nobody reads a message once it is closed, and one could throw in the destructor.
  if (ring_ != nullptr) ring_->Finish(absl::CancelledError(""));
  std::call_once(joined_, [this] {
    if (io_thread_.joinable()) io_thread_.join();
  });
  AwaitDeviceSide();
}

void Infeed::NoteLaunch() {
  Feed::NoteLaunch();
  is_cut_short_ = false;
}

absl::Status Infeed::CheckInStep() const {
  if (!is_out_of_step_.load(std::memory_order_relaxed)) return absl::OkStatus();
  return Error(absl::StatusCode::kFailedPrecondition,
               "cannot split an element over many processes: an earlier dequeue, which was not "
               "evenly sharded, has put it out of step with theirs; use a feed for each kind");
}

void Infeed::CopyFromArray(size_t leaf, int64_t first, int64_t count, std::byte* to) const {
  const int64_t bytes = spec_.leaf_bytes[leaf];
  if (bytes > 0) std::memcpy(to, source_->arrays[leaf] + first * bytes, count * bytes);
}

absl::Status Infeed::FillRing() {
  for (int64_t next = options_.position; next < source_->length;) {
    const Ring::Window window = ring_->Reserve(kForever);
    if (window.count == 0) break;
    const int64_t first = next % source_->epoch_length;
    const int64_t count =
        std::min({window.count, source_->epoch_length - first, source_->length - next});
    for (size_t leaf = 0; leaf < spec_.leaf_bytes.size(); ++leaf) {
      CopyFromArray(leaf, first, count, ring_->Address(window, leaf));
    }
    ring_->Commit(count);
    next += count;
  }
  return absl::OkStatus();
}

Infeed::Element::Element(const ElementSpec& spec) : bytes(AllocateAligned(spec.bytes())) {
  std::byte* next = bytes.get();
  for (const int64_t size : spec.leaf_bytes) leaves.push_back(std::exchange(next, next + size));
}

Infeed::Round& Infeed::Join(const Participant& participant) {
  const auto& call = participant.call;
  auto round = std::ranges::find_if(rounds_, [&](const Round& known) {
    return !known.call.owner_before(call) && !call.owner_before(known.call);
  });
  if (round == rounds_.end()) {
    round = std::ranges::find_if(rounds_, [](const Round& known) { return known.call.expired(); });
    if (round == rounds_.end()) round = rounds_.emplace(rounds_.end());
    *round = {.call = call, .shared = std::move(round->shared)};
  }
  round->joined = participant.number > round->last_number ? round->joined + 1 : 1;
  round->last_number = participant.number;
  return *round;
}

absl::StatusOr<bool> Infeed::AwaitElements(int64_t count, Need need, Cancelled cancelled) {
  if (IsCutShort(need)) return false;
  if (ring_ == nullptr) return count <= source_->length - position();
  while (std::ssize(held_) < count) {
    TILERUN_ASSIGN_OR_RETURN(const bool has_next, AwaitRing(need, cancelled));
    if (!has_next || std::ssize(held_) + 1 == count) return has_next;
    TILERUN_CHECK(ring_->Pop(held_.emplace_back(spec_).leaves, {}));
    ++held_count_;
  }
  return true;
}

absl::StatusOr<bool> Infeed::AwaitRing(Need need, Cancelled cancelled) {
  if (ring_->Peek({}).count > 0) return true;
  const Waiting waiting(*this, need);
  TILERUN_ASSIGN_OR_RETURN(
      const bool in_time, Retry(options_.timeout, cancelled, [&](Duration patience) {
        return ring_->Peek(patience).count > 0 || ring_->finished() || IsCutShort(need);
      }));
  if (closed()) return Refusal();
  // The producer's last elements come before its end, so look again.
  const bool is_finished = ring_->finished();
  if (ring_->Peek({}).count > 0) return true;
  if (in_time && !is_finished) return false;  // It was cut short.
  if (!in_time) {
    return Error(absl::StatusCode::kDeadlineExceeded,
                 absl::StrFormat("got no element within its timeout of %g s",
                                 std::chrono::duration<double>(options_.timeout).count()));
  }
  const absl::Status& reason = ring_->reason();
  if (reason.ok()) return false;
  return Error(reason.code(), absl::StrCat("failed at element ", position() + held_count_, ": ",
                                           reason.message()));
}

absl::StatusOr<bool> Infeed::HasNext(Cancelled cancelled) {
  const Turn turn(*this, cancelled);
  if (!turn.ok()) return Refusal();
  return AwaitElements(1, Need::kHasNext, cancelled);
}

absl::StatusOr<bool> Infeed::HasNextFor(const Participant& participant, Cancelled cancelled) {
  const Turn turn(*this, cancelled);
  if (!turn.ok()) return Refusal();
  return AwaitElements(Join(participant).joined, Need::kHasNext, cancelled);
}

absl::Status Infeed::DequeueShared(const Participant& participant,
                                   absl::FunctionRef<void(Leaves)> read, Cancelled cancelled) {
  const Turn turn(*this, cancelled);
  if (!turn.ok()) return Refusal();
  Round& round = Join(participant);
  if (round.joined == 1 || !round.shared) {
    if (!round.shared) round.shared.emplace(spec_);
    TILERUN_RETURN_IF_ERROR(Take(round.shared->leaves, cancelled));
  }
  read(round.shared->leaves);
  return absl::OkStatus();
}

absl::Status Infeed::Dequeue(Leaves element, Cancelled cancelled) {
  const Turn turn(*this, cancelled);
  if (!turn.ok()) return Refusal();
  return Take(element, cancelled);
}

absl::Status Infeed::Take(Leaves element, Cancelled cancelled) {
  if (!held_.empty()) {
    for (size_t leaf = 0; leaf < element.size(); ++leaf) {
      std::copy_n(held_.front().leaves[leaf], spec_.leaf_bytes[leaf], element[leaf]);
    }
    held_.pop_front();
    --held_count_;
    return absl::OkStatus();
  }
  if (ring_ != nullptr && ring_->Pop(element, {})) return absl::OkStatus();
  TILERUN_ASSIGN_OR_RETURN(const bool has_next, AwaitElements(1, Need::kElement, cancelled));
  if (!has_next) {
    return Error(absl::StatusCode::kOutOfRange,
                 absl::StrFormat("has reached the end of its data, after %d elements", position()));
  }
  if (ring_ != nullptr) {
    TILERUN_CHECK(ring_->Pop(element, {}));
    return absl::OkStatus();
  }
  const int64_t read = read_in_place_.load(std::memory_order_relaxed);
  const int64_t index = (options_.position + read) % source_->epoch_length;
  for (size_t leaf = 0; leaf < element.size(); ++leaf) CopyFromArray(leaf, index, 1, element[leaf]);
  read_in_place_.store(read + 1, std::memory_order_relaxed);
  return absl::OkStatus();
}

int64_t Infeed::taken() const {
  return ring_ != nullptr ? ring_->released() - held_count_ : read_in_place_.load();
}

int64_t Infeed::position() const { return options_.position + taken(); }

Stats Infeed::stats() const {
  if (ring_ == nullptr) return {.elements = read_in_place_};
  const int64_t elements = taken();
  return {.elements = elements,
          .queued = std::min(ring_->committed() - elements, ring_->capacity()),
          .capacity = ring_->capacity(),
          .device_wait = ring_->consumer_wait(),
          .host_wait = ring_->producer_wait()};
}

}  // namespace tilerun::feeds
