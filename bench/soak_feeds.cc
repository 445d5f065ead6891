#include "bench/soak_feeds.h"

#include <algorithm>
#include <array>
#include <future>
#include <random>
#include <thread>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "feeds/infeed.h"
#include "feeds/outfeed.h"

namespace tilerun::feeds {
namespace {

constexpr Duration kPatience = std::chrono::seconds(60);
constexpr int64_t kTakeLimit = 512;

// An element's two leaves are its number and this.
using Checksum = std::array<uint64_t, 3>;

Checksum ChecksumOf(uint64_t number) {
  const uint64_t mixed = (number + 1) * 0x9e3779b97f4a7c15;
  return {mixed, ~mixed, mixed ^ (mixed >> 29)};
}

template <typename T>
std::byte* Bytes(T* value) {
  return reinterpret_cast<std::byte*>(value);
}

// One set of feeds and its three threads.
class Round {
 public:
  Round(int64_t first, int64_t count, uint64_t seed)
      : first_(first), end_(first + count), seed_(seed) {}

  absl::Status Run(const InfeedOptions& in, const OutfeedOptions& out, SoakReport& report) {
    const ElementSpec spec = {"soak", {sizeof(uint64_t), sizeof(Checksum)}};
    TILERUN_ASSIGN_OR_RETURN(infeed_, Infeed::Create("the infeed", spec, in));
    outfeed_ = std::make_unique<Outfeed>("the outfeed", out);
    TILERUN_RETURN_IF_ERROR(outfeed_->Accept(spec));
    auto producer = std::async(std::launch::async, [this] { Produce(); });
    auto device = std::async(std::launch::async, [this] { return Forward(); });
    absl::Status status = Consume();
    if (!status.ok()) {
      infeed_->Close();
      outfeed_->Close();
    }
    producer.get();
    status.Update(device.get());
    if (status.ok() && outfeed_->Await({}) != 0) return absl::DataLossError("too many elements");
    ++report.rounds;
    report.stalls += stalls_;
    report.cancels += cancels_;
    return status;
  }

 private:
  // Now and then sleeps, and half of those times cancels the device's call first.
  void Disturb(std::minstd_rand& random, int64_t elements) {
    if (std::cmp_greater_equal(random() % 4096, elements)) return;
    ++stalls_;
    if (random() % 2 == 0) cancelled_ = true;
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 200));
  }

  void Produce() {
    std::minstd_rand random(seed_);
    for (int64_t number = first_; number < end_; ++number) {
      Checksum checksum = ChecksumOf(number);
      if (!infeed_->ring()->Push(std::array<const std::byte*, 2>{Bytes(&number), Bytes(&checksum)},
                                 kPatience)) {
        break;
      }
      Disturb(random, 1);
    }
    infeed_->ring()->Finish(absl::OkStatus());
  }

  // Repeats a call that was cancelled, as the next run of a program would.
  absl::Status Persist(absl::FunctionRef<absl::Status()> call) {
    for (;; ++cancels_, cancelled_ = false) {
      if (absl::Status status = call(); !absl::IsCancelled(status)) return status;
    }
  }

  absl::Status Forward() {
    std::minstd_rand random(seed_ + 1);
    uint64_t number = 0;
    Checksum checksum = {};
    const std::array<std::byte*, 2> leaves = {Bytes(&number), Bytes(&checksum)};
    while (true) {
      const absl::Status status = Persist([&] { return infeed_->Dequeue(leaves, cancelled_); });
      if (!status.ok()) return absl::IsOutOfRange(status) ? absl::OkStatus() : status;
      TILERUN_RETURN_IF_ERROR(Persist([&] { return outfeed_->Enqueue(leaves, cancelled_); }));
      Disturb(random, 1);
    }
  }

  absl::Status Consume() {
    std::minstd_rand random(seed_ + 2);
    std::array<int64_t, kTakeLimit> numbers = {};
    std::array<Checksum, kTakeLimit> checksums = {};
    const std::array<std::byte*, 2> arrays = {Bytes(&numbers), Bytes(&checksums)};
    for (int64_t next = first_; next < end_;) {
      if (outfeed_->Await(kPatience) == 0) {
        return absl::DataLossError(absl::StrFormat("element %d never came", next));
      }
      const auto limit = static_cast<int64_t>(1 + random() % kTakeLimit);
      const int64_t count = outfeed_->Take(arrays, limit);
      for (int64_t i = 0; i < count; ++i, ++next) {
        if (numbers[i] == next && checksums[i] == ChecksumOf(next)) continue;
        return absl::DataLossError(
            absl::StrFormat("element %d is wrong, and has the number %d", next, numbers[i]));
      }
      Disturb(random, count);
    }
    return absl::OkStatus();
  }

  const int64_t first_;
  const int64_t end_;
  const uint64_t seed_;
  std::shared_ptr<Infeed> infeed_;
  std::unique_ptr<Outfeed> outfeed_;
  std::atomic<bool> cancelled_ = false;
  std::atomic<int64_t> stalls_ = 0;
  int64_t cancels_ = 0;  // The device thread's.
};

}  // namespace

absl::StatusOr<SoakReport> Soak(int64_t elements, uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto below = [&](uint64_t limit) { return static_cast<int64_t>(random() % limit); };
  SoakReport report;
  for (int64_t done = 0; done < elements;) {
    const InfeedOptions in = {.prefetch = 1 + below(8), .io_batch = int64_t{1} << below(12)};
    const int64_t depth = in.prefetch * in.io_batch;
    const OutfeedOptions out = {.capacity_bytes = 1 + below(depth * 256), .timeout = kPatience};
    // Shallow queues are slow, so they get short rounds.
    const int64_t count = std::min({elements - done, 1 + below(depth * 200), elements / 16 + 1});
    TILERUN_RETURN_IF_ERROR(Round(done, count, random()).Run(in, out, report));
    done += count;
  }
  return report;
}

}  // namespace tilerun::feeds
