#include "driver/executor/host_memory_pool.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <ctime>
#include <exception>
#include <fstream>
#include <limits>
#include <new>

#include "absl/strings/str_cat.h"
#include "base/aligned_bytes.h"
#include "base/arithmetic.h"
#include "base/cgroups.h"

namespace tilerun {
namespace {

constexpr int64_t kMinCached = 4 << 10;    // Below this, malloc's own caches are quicker.
constexpr int64_t kMinMapped = 128 << 10;  // From here on, blocks come straight from the kernel.
constexpr int64_t kMinCacheBound = int64_t{32} << 20;
constexpr int64_t kMaxCacheBound = int64_t{2} << 30;

// A smaller cache is not worth a thread's waking.
constexpr int64_t kMinTrimmed = 4 << 20;
// How many whole ticks a block lies unused before it goes back, in an idle process and a busy one.
constexpr size_t kIdleTicks = 2;
constexpr size_t kBusyTicks = 20;
constexpr double kIdleShareOfCpu = 0.1;

int64_t HostMemoryLimit() {
  int64_t limit = std::numeric_limits<int64_t>::max() / 2;
  int64_t swap = 0;
  if (struct sysinfo info{}; sysinfo(&info) == 0) {
    limit = static_cast<int64_t>(info.totalram) * info.mem_unit;
    swap = static_cast<int64_t>(info.totalswap) * info.mem_unit;
  }
  for (const std::filesystem::path& group : OwnCgroups("memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (int64_t bytes = 0; std::ifstream(group / file) >> bytes) limit = std::min(limit, bytes);
    }
  }
  return limit + swap;
}

// A few sizes for each power of two, so that near sizes share blocks. In a huge page, what a block
// does not use takes memory too, so mapped blocks fit more closely.
int64_t CapacityFor(int64_t size) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size))) /
                    (size < kMinMapped ? 8 : 64);
  return RoundUp(size, std::min(step, kHugePage));
}

// Plain malloc is several times quicker than aligned_alloc. The byte before the block says how far
// back the allocation starts.
std::byte* AllocateFromHeap(int64_t size) {
  auto* start = static_cast<std::byte*>(std::malloc(size + kAlignment));
  if (start == nullptr) return nullptr;
  const size_t skip = kAlignment - reinterpret_cast<uintptr_t>(start) % kAlignment;
  start[skip - 1] = static_cast<std::byte>(skip);
  return start + skip;
}

void FreeToHeap(std::byte* data) { std::free(data - static_cast<size_t>(data[-1])); }

void GiveBack(std::byte* data, int64_t capacity) {
  if (capacity < kMinMapped) {
    FreeToHeap(data);
  } else {
    PageSource::GiveBack(data, capacity);
  }
}

std::chrono::duration<double> ProcessCpuTime() {
  return std::chrono::duration<double>(static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
}

}  // namespace

HostMemoryPool& HostMemoryPool::Shared() {
  static auto* const pool = new HostMemoryPool(HostMemoryLimit());
  return *pool;
}

HostMemoryPool::~HostMemoryPool() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  trimmer_woken_.notify_one();
  if (trimmer_.joinable()) trimmer_.join();
  for (const auto& [capacity, blocks] : cache_) {
    for (const Block& block : blocks) GiveBack(block.data, capacity);
  }
}

absl::StatusOr<std::byte*> HostMemoryPool::Allocate(int64_t size) {
  if (size < kMinCached) {
    if (std::byte* data = AllocateFromHeap(size)) return data;
  }
  const std::scoped_lock lock(mutex_);
  if (size < kMinCached || size > limit_ - live_bytes_) return Exhausted(size);
  const int64_t capacity = CapacityFor(size);
  const auto obtain = [&] {
    return capacity < kMinMapped ? AllocateFromHeap(capacity) : pages_.Take(capacity);
  };
  std::byte* data = nullptr;
  if (const auto found = cache_.find(capacity); found != cache_.end() && !found->second.empty()) {
    data = found->second.back().data;  // The newest is the likeliest to be in the CPU's caches.
    found->second.pop_back();
    cached_bytes_ -= capacity;
  } else {
    if (capacity <= limit_ - live_bytes_ - cached_bytes_) data = obtain();
    if (data == nullptr) {
      while (const std::optional<Block> block = Evict(0)) GiveBack(block->data, block->capacity);
      data = obtain();
    }
    if (data == nullptr) return Exhausted(size);
  }
  live_bytes_ += capacity;
  peak_live_bytes_ = std::max(peak_live_bytes_, live_bytes_);
  return data;
}

void HostMemoryPool::Free(std::byte* data, int64_t size) {
  if (size < kMinCached) {
    FreeToHeap(data);
    return;
  }
  const int64_t capacity = CapacityFor(size);
  std::unique_lock lock(mutex_);
  live_bytes_ -= capacity;
  const int64_t bound =
      std::min(std::clamp(2 * peak_live_bytes_, kMinCacheBound, kMaxCacheBound), limit_ / 8);
  const Block freed = {data, capacity, ++frees_};
  for (auto surplus = Cache(freed, bound) ? Evict(bound) : freed; surplus; surplus = Evict(bound)) {
    lock.unlock();
    GiveBack(surplus->data, surplus->capacity);
    lock.lock();
  }
  if (!is_trimming_ && cached_bytes_ >= kMinTrimmed) WakeTrimmer();
}

void HostMemoryPool::WakeTrimmer() {
  try {
    if (!trimmer_.joinable()) trimmer_ = std::thread([this] { Trim(); });
  } catch (const std::exception&) {
    return;  // The next free tries again.
  }
  is_trimming_ = true;
  trimmer_woken_.notify_one();
}

void HostMemoryPool::Trim() {
  pthread_setname_np(pthread_self(), "tilerun-trim");
  std::array<uint64_t, kBusyTicks + 1> frees_by_tick = {};  // The latest first.
  std::unique_lock lock(mutex_);
  while (!is_closing_) {
    trimmer_woken_.wait(lock, [this] { return is_trimming_ || is_closing_; });
    const auto cpu_time = ProcessCpuTime();
    trimmer_woken_.wait_for(lock, tick_, [this] { return is_closing_; });
    const bool is_idle = ProcessCpuTime() - cpu_time < kIdleShareOfCpu * tick_;
    std::shift_right(frees_by_tick.begin(), frees_by_tick.end(), 1);
    frees_by_tick[0] = frees_;

    bool freed_to_heap = false;
    while (const auto block = Evict(0, frees_by_tick[is_idle ? kIdleTicks : kBusyTicks])) {
      lock.unlock();
      GiveBack(block->data, block->capacity);
      freed_to_heap |= block->capacity < kMinMapped;
      lock.lock();
    }
    is_trimming_ = cached_bytes_ >= kMinTrimmed;
    if (freed_to_heap && is_idle) {
      lock.unlock();
      malloc_trim(0);
      lock.lock();
    }
  }
}

int64_t HostMemoryPool::cached_bytes() const {
  const std::scoped_lock lock(mutex_);
  return cached_bytes_;
}

bool HostMemoryPool::Cache(const Block& block, int64_t bound) {
  if (block.capacity > bound) return false;
  try {
    cache_[block.capacity].push_back(block);
  } catch (const std::bad_alloc&) {
    return false;
  }
  cached_bytes_ += block.capacity;
  return true;
}

std::optional<HostMemoryPool::Block> HostMemoryPool::Evict(int64_t keep, uint64_t last_free) {
  if (cached_bytes_ <= keep) return std::nullopt;
  std::deque<Block>& blocks = std::ranges::min_element(cache_, {}, [](const auto& entry) {
                                return entry.second.empty() ? std::numeric_limits<uint64_t>::max()
                                                            : entry.second.front().freed_at;
                              })->second;
  const Block oldest = blocks.front();
  if (oldest.freed_at > last_free) return std::nullopt;
  blocks.pop_front();
  cached_bytes_ -= oldest.capacity;
  return oldest;
}

absl::Status HostMemoryPool::Exhausted(int64_t size) const {
  return absl::ResourceExhaustedError(absl::StrCat("the host is out of memory: ", size,
                                                   " bytes were requested, and arrays hold ",
                                                   live_bytes_, " of its ", limit_));
}

}  // namespace tilerun
