#include "bench/measure_feeds.h"

#include <algorithm>
#include <array>
#include <boost/lockfree/spsc_queue.hpp>
#include <condition_variable>
#include <cstring>
#include <thread>
#include <vector>

#include "base/spin.h"
#include "base/status.h"
#include "feeds/infeed.h"

namespace tilerun::feeds {
namespace {

using Clock = Doorbell::Clock;

// Both calls block. After Stop, Push returns false instead.
class Channel {
 public:
  virtual ~Channel() = default;
  virtual bool Push(const std::byte* element) = 0;
  virtual void Pop(std::byte* element) = 0;
  virtual void Stop() = 0;
};

class InfeedChannel final : public Channel {
 public:
  explicit InfeedChannel(const ElementSpec& spec) : feed_(Infeed::Create("", spec, {}).value()) {}

  bool Push(const std::byte* element) override {
    return feed_->ring()->Push({&element, 1}, kForever);
  }
  void Pop(std::byte* element) override { TILERUN_CHECK(feed_->Dequeue({&element, 1}, no_).ok()); }
  void Stop() override { feed_->Close(); }

 private:
  const std::shared_ptr<Infeed> feed_;
  const std::atomic<bool> no_ = false;
};

class BoostChannel final : public Channel {
 public:
  BoostChannel(size_t bytes, size_t capacity) : bytes_(bytes), queue_(bytes * capacity) {}

  bool Push(const std::byte* element) override {
    SpinUntil(kSpinForever, [this] { return queue_.write_available() >= bytes_ || stopped_; });
    return !stopped_ && queue_.push(element, bytes_) == bytes_;
  }
  void Pop(std::byte* element) override {
    SpinUntil(kSpinForever, [this] { return queue_.read_available() >= bytes_; });
    queue_.pop(element, bytes_);
  }
  void Stop() override { stopped_ = true; }

 private:
  static constexpr std::chrono::hours kSpinForever{1};

  const size_t bytes_;
  std::atomic<bool> stopped_ = false;
  boost::lockfree::spsc_queue<std::byte> queue_;
};

class MutexChannel final : public Channel {
 public:
  MutexChannel(size_t bytes, size_t capacity) : bytes_(bytes), storage_(bytes * capacity) {}

  bool Push(const std::byte* element) override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return written_ - read_ < storage_.size() || stopped_; });
    if (stopped_) return false;
    std::memcpy(&storage_[written_ % storage_.size()], element, bytes_);
    written_ += bytes_;
    changed_.notify_one();
    return true;
  }
  void Pop(std::byte* element) override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return written_ > read_; });
    std::memcpy(element, &storage_[read_ % storage_.size()], bytes_);
    read_ += bytes_;
    changed_.notify_one();
  }
  void Stop() override {
    const std::scoped_lock lock(mutex_);
    stopped_ = true;
    changed_.notify_one();
  }

 private:
  const size_t bytes_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::byte> storage_;
  size_t written_ = 0;
  size_t read_ = 0;
  bool stopped_ = false;
};

std::unique_ptr<Channel> MakeChannel(Transport transport, int64_t bytes) {
  const ElementSpec spec = {"", {bytes}};
  const int64_t capacity = InfeedOptions().prefetch * DefaultBatch(spec);
  if (transport == Transport::kInfeed) return std::make_unique<InfeedChannel>(spec);
  if (transport == Transport::kBoostQueue) return std::make_unique<BoostChannel>(bytes, capacity);
  return std::make_unique<MutexChannel>(bytes, capacity);
}

// Goes round data that is too large for a core's own caches.
class Cursor {
 public:
  Cursor(std::span<const std::byte> data, size_t bytes) : data_(data), bytes_(bytes) {}

  const std::byte* Next() {
    if (offset_ + bytes_ > data_.size()) offset_ = 0;
    return &data_[std::exchange(offset_, offset_ + bytes_)];
  }

 private:
  std::span<const std::byte> data_;
  size_t bytes_;
  size_t offset_ = 0;
};

double Seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

// Calls `step` in growing groups, so that reading the clock costs nothing.
template <typename Step>
double Rate(Duration duration, Step step) {
  const auto start = Clock::now();
  int64_t steps = 0;
  do {
    for (const int64_t end = steps + steps / 4 + 1; steps < end; ++steps) step();
  } while (Clock::now() - start < duration);
  return static_cast<double>(steps) / Seconds(Clock::now() - start);
}

double Throughput(Transport transport, int feeds, Cursor source, std::span<std::byte> sink,
                  Duration duration) {
  std::vector<std::unique_ptr<Channel>> channels(feeds);
  for (auto& channel : channels) channel = MakeChannel(transport, std::ssize(sink));
  std::vector<std::jthread> producers;
  producers.reserve(feeds);
  for (const auto& channel : channels) {
    producers.emplace_back([&channel, source](const std::stop_token& stop) mutable {
      const std::stop_callback on_stop(stop, [&] { channel->Stop(); });
      while (channel->Push(source.Next())) continue;
    });
  }
  const auto step = [&] {
    for (const auto& channel : channels) channel->Pop(sink.data());
  };
  // The warm-up touches every slot, and uses up the producers' head start.
  for (int64_t i = 0; i < 2 * InfeedOptions().prefetch; ++i) step();
  return Rate(duration, step) * feeds;
}

std::vector<double> Latencies(Transport transport, Cursor source, std::span<std::byte> sink,
                              Duration duration) {
  constexpr int kWarmUp = 4;
  constexpr size_t kMinSamples = 10;
  const std::unique_ptr<Channel> channel = MakeChannel(transport, std::ssize(sink));
  std::atomic<bool> wanted = false;
  std::atomic<Clock::time_point> sent;
  const std::jthread producer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (!SpinUntil(std::chrono::milliseconds(1), [&] { return wanted.load(); })) continue;
      wanted = false;
      sent = Clock::now();
      channel->Push(source.Next());
    }
  });
  const auto sample = [&] {
    wanted = true;
    channel->Pop(sink.data());
    return Seconds(Clock::now() - sent.load());
  };
  for (int i = 0; i < kWarmUp; ++i) sample();
  std::vector<double> samples;
  for (const auto end = Clock::now() + duration;
       samples.size() < kMinSamples || Clock::now() < end;) {
    samples.push_back(sample());
  }
  return samples;
}

}  // namespace

absl::StatusOr<Measurement> Measure(Transport transport, int64_t bytes, int feeds,
                                    Duration duration) {
  constexpr int64_t kSourceBytes = 32 << 20;
  if (bytes < 1 || bytes > kSourceBytes || feeds < 1) {
    return absl::InvalidArgumentError("elements have 1 byte to 32 MiB, and need a feed");
  }
  // A brief measurement gets a smaller source, a byte for each nanosecond, and so starts sooner.
  const std::vector<std::byte> data(std::clamp<int64_t>(duration.count(), bytes, kSourceBytes),
                                    std::byte{1});
  std::vector<std::byte> sink(bytes);
  Cursor source(data, bytes);
  if (transport == Transport::kMemcpy) {
    return Measurement{Rate(duration, [&] {
      std::memcpy(sink.data(), source.Next(), bytes);
      asm volatile("" : : "r"(sink.data()) : "memory");  // Nothing else reads the copy.
    })};
  }
  const double rate = Throughput(transport, feeds, source, sink, duration * 2 / 3);
  std::vector<double> samples = Latencies(transport, source, sink, duration / 3);
  std::ranges::sort(samples);
  return Measurement{rate, samples[samples.size() / 2], samples[samples.size() * 99 / 100]};
}

}  // namespace tilerun::feeds
