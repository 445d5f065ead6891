// Where arrays get host memory. Internal to driver/.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>

#include "absl/status/statusor.h"
#include "driver/executor/page_source.h"

namespace tilerun {

// Keeps freed blocks for reuse, so that a program run again takes no page faults. The oldest go
// back to the system when the cache outgrows twice the most that was ever in use, or an eighth of
// the limit, and so do those that lie unused for a few ticks of a thread of its own: soon if the
// process is idle, and later if it is busy, and so may be in a long step of a loop. That thread
// sleeps while the cache is small. Any thread may call.
class HostMemoryPool {
 public:
  // Limited by the machine's memory and the cgroup's. Never destroyed.
  static HostMemoryPool& Shared();

  explicit HostMemoryPool(int64_t limit,
                          std::chrono::milliseconds tick = std::chrono::milliseconds(500))
      : limit_(limit), tick_(tick) {}
  ~HostMemoryPool();

  // On a multiple of kAlignment, and never null. The limit is checked here because the kernel
  // grants more than it has, and kills the process that touches it.
  absl::StatusOr<std::byte*> Allocate(int64_t size);
  // `size` is that of the allocation. It never throws.
  void Free(std::byte* data, int64_t size);

  int64_t cached_bytes() const;

 private:
  struct Block {
    std::byte* data;
    int64_t capacity;
    uint64_t freed_at;
  };

  // These four need the lock. Cache returns false if it has no room for the block.
  bool Cache(const Block& block, int64_t bound);
  // Takes the oldest block out of the cache, unless that holds at most `keep` bytes or the block's
  // free came after the `last_free`th.
  std::optional<Block> Evict(int64_t keep, uint64_t last_free = UINT64_MAX);
  absl::Status Exhausted(int64_t size) const;
  void WakeTrimmer();

  void Trim();

  const int64_t limit_;
  const std::chrono::milliseconds tick_;

  mutable std::mutex mutex_;                              // Guards all below.
  std::unordered_map<int64_t, std::deque<Block>> cache_;  // By capacity, oldest first.
  PageSource pages_;
  int64_t cached_bytes_ = 0;
  int64_t live_bytes_ = 0;
  int64_t peak_live_bytes_ = 0;
  uint64_t frees_ = 0;
  bool is_trimming_ = false;
  bool is_closing_ = false;
  std::condition_variable trimmer_woken_;
  std::thread trimmer_;
};

}  // namespace tilerun
