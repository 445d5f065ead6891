#include "targets/sim/device/resident_arrays.h"

namespace tilerun::sim {

void ResidentArrays::StartRun() {
  ++run_;
  bytes_of_run_ = 0;
}

bool ResidentArrays::Use(const BlockRef& block) {
  const auto found = entries_.find(block.get());
  const bool was_resident = found != entries_.end();
  if (was_resident) {
    by_age_.splice(by_age_.end(), by_age_, found->second);
  } else if (block->IsOwned()) {
    std::list<Entry> added = {{block.get(), block}};  // Aside, in case the next line throws.
    entries_.emplace(block.get(), added.begin());
    by_age_.splice(by_age_.end(), added);
    bytes_ += block->size();
  } else {
    return false;
  }
  if (std::exchange(by_age_.back().last_run, run_) != run_) bytes_of_run_ += block->size();
  return was_resident;
}

void ResidentArrays::Remove(const MemoryBlock& block) {
  const auto found = entries_.find(&block);
  if (found == entries_.end()) return;
  bytes_ -= block.size();
  by_age_.erase(found->second);
  entries_.erase(found);
}

Shipment ResidentArrays::EvictDownTo(int64_t bytes) {
  Shipment dirty;
  while (bytes_ > bytes && !by_age_.empty()) {
    MemoryBlock& block = *by_age_.front().block;
    if (block.dirty()) dirty.Add(by_age_.front().reference.lock());
    block.set_dirty(false);
    Remove(block);
  }
  return dirty;
}

}  // namespace tilerun::sim
