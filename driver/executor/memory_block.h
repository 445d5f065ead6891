// The memory behind arrays and DeviceMemory. Internal to driver/.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "base/export.h"
#include "driver/executor/event.h"
#include "driver/executor/memory.h"

namespace tilerun {

class Allocator;
struct Lane;

struct RunOnLane {
  const Lane* lane = nullptr;
  Event done;
};

// One allocation, released when the last BlockRef to it goes. Queued work holds a BlockRef to all
// that it touches.
class MemoryBlock {
 public:
  // Memory of `allocator`, or, given `release`, someone else's that must not be overwritten.
  MemoryBlock(std::shared_ptr<Allocator> allocator, std::byte* data, int64_t size,
              Residency residency, bool paged, std::function<void()> release = nullptr)
      : allocator_(std::move(allocator)),
        data_(data),
        size_(size),
        residency_(residency),
        paged_(paged),
        release_(std::move(release)) {}
  ~MemoryBlock();
  MemoryBlock(const MemoryBlock&) = delete;
  MemoryBlock& operator=(const MemoryBlock&) = delete;

  Allocator& allocator() const { return *allocator_; }
  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }
  Residency residency() const { return residency_; }
  bool is_foreign() const { return release_ != nullptr; }
  // Whether the device's model decides when the block is on the device, and when on the host.
  bool is_paged() const { return paged_; }

  bool IsOwned() const { return owners_.load(std::memory_order_acquire) > 0; }
  // Whether the one owner that asks may let a program overwrite the block.
  bool IsExclusive() const { return !is_foreign() && owners_.load(std::memory_order_acquire) == 1; }

  bool dirty() const { return dirty_.load(std::memory_order_relaxed); }
  void set_dirty(bool dirty) { dirty_.store(dirty, std::memory_order_relaxed); }

  // The transfers that read the block, and the last run to do so on each lane. A program must let
  // them end before it overwrites the block. Guarded by the executor's lock.
  std::vector<Event>& readers() { return readers_; }
  absl::InlinedVector<RunOnLane, 1>& reading_runs() { return reading_runs_; }

 private:
  friend class BlockOwner;

  void DropOwner() {
    if (owners_.fetch_sub(1, std::memory_order_release) == 1 && paged_) LeaveDevice();
  }
  TILERUN_API void LeaveDevice() const;  // The end of a user's ExternalReference calls it.

  const std::shared_ptr<Allocator> allocator_;
  std::byte* const data_;
  const int64_t size_;
  const Residency residency_;
  const bool paged_;
  const std::function<void()> release_;
  std::atomic<bool> dirty_ = false;
  std::atomic<int> owners_ = 0;
  std::vector<Event> readers_;
  absl::InlinedVector<RunOnLane, 1> reading_runs_;
};

using BlockRef = std::shared_ptr<MemoryBlock>;

struct BlockRange {
  BlockRef block;
  int64_t offset = 0;
  int64_t size = 0;

  static BlockRange Whole(BlockRef block) {
    const int64_t size = block->size();
    return {std::move(block), 0, size};
  }

  std::byte* data() const { return block->data() + offset; }
};

// A BlockRef whose holder may look at the block's value at any later time: an array, an external
// reference or a program's constant. Queued work is no owner, so whether a donation happens in
// place never depends on timing.
class BlockOwner {
 public:
  BlockOwner() = default;
  explicit BlockOwner(BlockRef block) : block_(std::move(block)) {
    block_->owners_.fetch_add(1, std::memory_order_relaxed);
  }
  BlockOwner(BlockOwner&&) noexcept = default;
  BlockOwner& operator=(BlockOwner&& other) noexcept {
    Disown();
    block_ = std::move(other.block_);
    return *this;
  }
  ~BlockOwner() { Disown(); }

  const BlockRef& block() const { return block_; }

  // Stops being an owner, and hands the reference over.
  BlockRef Disown() {
    if (block_) block_->DropOwner();
    return std::move(block_);
  }

 private:
  BlockRef block_;
};

}  // namespace tilerun
