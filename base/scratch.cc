#include "base/scratch.h"

#include <array>
#include <utility>

namespace tilerun {
namespace {

constexpr size_t kMaxKeptBytes = size_t{32} << 20;

// Scopes nest, so a kernel that runs again finds at each depth the block that it left there.
struct KeptBlocks {
  struct Block {
    AlignedBytes bytes;
    size_t capacity = 0;
  };
  std::array<Block, 32> by_depth;
  size_t depth = 0;
  size_t total_bytes = 0;
};

thread_local KeptBlocks kept_blocks;

}  // namespace

ScratchBytes::ScratchBytes(size_t size) {
  KeptBlocks& kept = kept_blocks;
  if (kept.depth < kept.by_depth.size()) {
    bytes_ = std::move(kept.by_depth[kept.depth].bytes);
    capacity_ = std::exchange(kept.by_depth[kept.depth].capacity, 0);
    kept.total_bytes -= capacity_;
  }
  if (capacity_ < size) {
    bytes_.reset();
    bytes_ = AllocateAligned(size);
    capacity_ = size;
  }
  ++kept.depth;
}

ScratchBytes::~ScratchBytes() {
  KeptBlocks& kept = kept_blocks;
  if (--kept.depth < kept.by_depth.size() && kept.total_bytes + capacity_ <= kMaxKeptBytes) {
    kept.by_depth[kept.depth] = {std::move(bytes_), capacity_};
    kept.total_bytes += capacity_;
  }
}

}  // namespace tilerun
