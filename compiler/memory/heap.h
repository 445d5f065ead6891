#pragma once

#include <cstdint>
#include <iterator>
#include <map>
#include <new>
#include <set>
#include <utility>

namespace tilerun::memory {

// Hands out ranges by best fit, and joins free neighbours.
class Heap {
 public:
  int64_t Take(int64_t size) {
    if (const auto fit = by_size_.lower_bound({size, 0}); fit != by_size_.end()) {
      const auto [room, offset] = *fit;
      Forget(offset);
      if (room > size) Remember(offset + size, room - size);
      return offset;
    }
    const int64_t offset = Absorb(end_);
    if (__builtin_add_overflow(offset, size, &end_)) throw std::bad_alloc();
    return offset;
  }

  // Whether Take would keep the heap within `capacity`.
  bool HasRoom(int64_t size, int64_t capacity) const {
    return size <= capacity - end_ || by_size_.lower_bound({size, 0}) != by_size_.end();
  }

  void Give(int64_t offset, int64_t size) {
    const int64_t end = offset + size + Forget(offset + size);
    offset = Absorb(offset);
    Remember(offset, end - offset);
  }

  int64_t end() const { return end_; }

 private:
  void Remember(int64_t offset, int64_t size) {
    by_offset_[offset] = size;
    by_size_.insert({size, offset});
  }

  // Returns the size of the free range that began at `offset`, or 0.
  int64_t Forget(int64_t offset) {
    const auto range = by_offset_.extract(offset);
    if (!range) return 0;
    by_size_.erase({range.mapped(), offset});
    return range.mapped();
  }

  // Takes the free range that ends at `offset`, if there is one, and returns where it began.
  int64_t Absorb(int64_t offset) {
    const auto next = by_offset_.lower_bound(offset);
    if (next == by_offset_.begin()) return offset;
    const auto [first, size] = *std::prev(next);
    return first + size == offset ? offset - Forget(first) : offset;
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t end_ = 0;
};

}  // namespace tilerun::memory
