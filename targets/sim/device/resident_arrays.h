#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "driver/executor/memory_block.h"

namespace tilerun::sim {

// Arrays that cross the host link together.
struct Shipment {
  void Add(BlockRef block) {
    bytes += block->size();
    blocks.push_back(std::move(block));
  }

  std::vector<BlockRef> blocks;
  int64_t bytes = 0;
};

// The paged blocks that are in a chip's tile memory. All others wait on the host. A dirty block is
// resident, and the host lacks its value. This is book-keeping, and moves no bytes. One thread at a
// time may call.
class ResidentArrays {
 public:
  int64_t bytes() const { return bytes_; }
  // Of the blocks that were used since StartRun.
  int64_t bytes_of_run() const { return bytes_of_run_; }
  void StartRun();

  // Makes the block resident and the last to be evicted, and returns whether it had been resident.
  // One that has no owner is let go at once. Remove a block before it is destroyed.
  bool Use(const BlockRef& block);
  void Remove(const MemoryBlock& block);

  // Removes the blocks that were used longest ago until `bytes` or fewer are left. Returns those
  // that were dirty, which now are clean.
  Shipment EvictDownTo(int64_t bytes);
  Shipment EvictAll() { return EvictDownTo(-1); }

 private:
  struct Entry {
    MemoryBlock* block = nullptr;
    std::weak_ptr<MemoryBlock> reference;
    int64_t last_run = -1;
  };

  std::list<Entry> by_age_;
  std::unordered_map<const MemoryBlock*, std::list<Entry>::iterator> entries_;
  int64_t bytes_ = 0;
  int64_t run_ = 0;
  int64_t bytes_of_run_ = 0;
};

}  // namespace tilerun::sim
