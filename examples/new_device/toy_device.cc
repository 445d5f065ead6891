#include "toy_device.h"

#include <cstring>
#include <new>
#include <span>
#include <utility>

namespace toy {
namespace {

constexpr std::align_val_t kAlignment{tilerun::kAlignment};
constexpr size_t kQueueLength = 64;

// Several threads call at once. This device has no state that changes, so it needs no lock.
class Device final : public tilerun::Device {
 public:
  Device(int ordinal, int64_t memory_bytes) : ordinal_(ordinal), memory_bytes_(memory_bytes) {}

  tilerun::DeviceDescription Describe() const override {
    return {.platform = kName,
            .ordinal = ordinal_,
            .kind = "toy-1",
            .memory_bytes = memory_bytes_,
            .host_can_use_addresses = false};
  }

  absl::StatusOr<std::byte*> Allocate(int64_t size) override {
    return Translate(static_cast<std::byte*>(::operator new(size, kAlignment)));
  }

  void Free(std::byte* address, int64_t /*size*/) override {
    ::operator delete(Translate(address), kAlignment);
  }

  absl::Status CopyFromHost(const std::byte* host, std::byte* device, int64_t size) override {
    std::memcpy(Translate(device), host, size);
    return absl::OkStatus();
  }

  absl::Status CopyToHost(const std::byte* device, std::byte* host, int64_t size) override {
    std::memcpy(host, Translate(device), size);
    return absl::OkStatus();
  }

  absl::Status Copy(const std::byte* from, std::byte* to, int64_t size) override {
    std::memcpy(Translate(to), Translate(from), size);
    return absl::OkStatus();
  }

  absl::Status Fill(std::span<const std::byte> pattern, std::byte* to, int64_t size) override {
    for (int64_t i = 0; i < size; ++i) Translate(to)[i] = pattern[i % pattern.size()];
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<tilerun::DeviceStream>> OpenStream() override {
    return std::make_unique<Stream>();
  }

 private:
  int ordinal_;
  int64_t memory_bytes_;
};

}  // namespace

absl::Status Stream::Enqueue(std::function<void()> work) {
  queue_.push_back(std::move(work));
  return queue_.size() < kQueueLength ? absl::OkStatus() : Synchronize();
}

absl::Status Stream::Synchronize() {
  for (const auto& work : std::exchange(queue_, {})) work();
  return absl::OkStatus();
}

std::unique_ptr<tilerun::Device> OpenDevice(int ordinal, int64_t memory_bytes) {
  return std::make_unique<Device>(ordinal, memory_bytes);
}

}  // namespace toy
