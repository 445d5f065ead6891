#include "tests/faults/injection.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>
#include <optional>
#include <string>
#include <utility>

#include "config/chips.h"
#include "config/options.h"
#include "driver/executor/host_backed_device.h"
#include "targets/sim/device/simulator.h"

namespace tilerun::test {
namespace {

using Kind = Fault::Kind;

std::atomic<bool> armed = false;
std::atomic<Kind> armed_kind;
std::atomic<bool> lasts;
std::atomic<size_t> min_bytes;
std::atomic<int64_t> countdown;
std::atomic<int64_t> live_allocations = 0;

// Relaxed, so that it orders nothing that ThreadSanitizer should see as a race.
constexpr auto kRelaxed = std::memory_order_relaxed;

bool Strikes(Kind kind, size_t bytes) {
  if (!armed.load(kRelaxed) || kind != armed_kind.load(kRelaxed)) return false;
  if (bytes < min_bytes.load(kRelaxed)) return false;
  const int64_t left = countdown.fetch_sub(1, kRelaxed) - 1;
  return left == 0 || (left < 0 && lasts.load(kRelaxed));
}

void* TryNew(size_t size, std::align_val_t alignment = {}) {
  void* block = nullptr;
  const size_t boundary = std::max(static_cast<size_t>(alignment), alignof(std::max_align_t));
  if (Strikes(Kind::kHostAllocation, size)) return nullptr;
  if (posix_memalign(&block, boundary, std::max<size_t>(size, 1)) != 0) return nullptr;
  live_allocations.fetch_add(1, kRelaxed);
  return block;
}

void* New(size_t size, std::align_val_t alignment = {}) {
  if (void* block = TryNew(size, alignment)) return block;
  throw std::bad_alloc();
}

void Delete(void* block) {
  if (block != nullptr) live_allocations.fetch_sub(1, kRelaxed);
  std::free(block);
}

class FaultyDevice final : public HostBackedDevice {
 public:
  FaultyDevice(const DeviceDescription& description, const config::Options& options)
      : HostBackedDevice(description) {
    if (description.platform != "tilesim") return;
    simulator_.emplace(description.Name(), config::ResolveChip(options, 0).value(),
                       config::WithDefaults(options));
  }

  DeviceModel* model() override { return simulator_ ? &*simulator_ : nullptr; }

  absl::StatusOr<std::byte*> Allocate(int64_t size) override {
    if (Strikes(Kind::kDeviceAllocation, size)) return absl::ResourceExhaustedError("injected");
    return HostBackedDevice::Allocate(size);
  }

  absl::Status CopyFromHost(const std::byte* from, std::byte* to, int64_t size) override {
    return Copy(from, to, size);
  }

  absl::Status CopyToHost(const std::byte* from, std::byte* to, int64_t size) override {
    return Copy(from, to, size);
  }

  absl::Status Copy(const std::byte* from, std::byte* to, int64_t size) override {
    if (Strikes(Kind::kCopy, size)) return absl::DataLossError("injected");
    return HostBackedDevice::Copy(from, to, size);
  }

 private:
  std::optional<sim::Simulator> simulator_;
};

}  // namespace

void Arm(const Fault& fault, int64_t nth) {
  armed_kind = fault.kind;
  lasts = fault.lasts;
  min_bytes = fault.min_bytes;
  countdown = nth;
  armed = true;
}

bool Disarm() {
  armed = false;
  return countdown <= 0;
}

int64_t LiveHostAllocations() { return live_allocations; }

std::shared_ptr<Executor> OpenFaulty(std::string_view platform, int ordinal,
                                     const config::Options& options) {
  const DeviceDescription description = {
      .platform = std::string(platform), .ordinal = ordinal, .is_host = platform == "tilecpu"};
  return Executor::Create(std::make_unique<FaultyDevice>(description, options), options);
}

}  // namespace tilerun::test

// Every form, as a sanitizer has its own of each, and they must not be mixed.
using std::align_val_t;
using std::nothrow_t;
using tilerun::test::Delete;
using tilerun::test::New;
using tilerun::test::TryNew;

void* operator new(size_t size) { return New(size); }
void* operator new[](size_t size) { return New(size); }
void* operator new(size_t size, align_val_t to) { return New(size, to); }
void* operator new[](size_t size, align_val_t to) { return New(size, to); }
void* operator new(size_t size, const nothrow_t&) noexcept { return TryNew(size); }
void* operator new[](size_t size, const nothrow_t&) noexcept { return TryNew(size); }
void* operator new(size_t size, align_val_t to, const nothrow_t&) noexcept {
  return TryNew(size, to);
}
void* operator new[](size_t size, align_val_t to, const nothrow_t&) noexcept {
  return TryNew(size, to);
}
void operator delete(void* block) noexcept { Delete(block); }
void operator delete[](void* block) noexcept { Delete(block); }
void operator delete(void* block, size_t) noexcept { Delete(block); }
void operator delete[](void* block, size_t) noexcept { Delete(block); }
void operator delete(void* block, align_val_t) noexcept { Delete(block); }
void operator delete[](void* block, align_val_t) noexcept { Delete(block); }
void operator delete(void* block, size_t, align_val_t) noexcept { Delete(block); }
void operator delete[](void* block, size_t, align_val_t) noexcept { Delete(block); }
