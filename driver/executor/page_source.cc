#include "driver/executor/page_source.h"

#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "base/aligned_bytes.h"
#include "base/arithmetic.h"

namespace tilerun {
namespace {

// Blocks of up to a quarter of this share a mapping.
constexpr int64_t kSharedBytes = 32 * kHugePage;

// Addresses that agree modulo this share cache sets, and make loads wait for unrelated stores.
constexpr int64_t kAliasingPeriod = 4096;

int64_t MappedLength(int64_t capacity) {
  return RoundUp(capacity + kAliasingPeriod, sysconf(_SC_PAGESIZE));
}

std::byte* MapHugePages(int64_t length) {
  void* mapped =
      mmap(nullptr, length + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const auto address = reinterpret_cast<intptr_t>(mapped);
  const int64_t head = RoundUp(address, kHugePage) - address;
  if (head > 0) munmap(mapped, head);
  std::byte* const start = static_cast<std::byte*>(mapped) + head;
  munmap(start + length, kHugePage - head);
  madvise(start, length, MADV_HUGEPAGE);
  return start;
}

}  // namespace

PageSource::~PageSource() {
  if (left_ > 0) munmap(next_, left_);
}

std::byte* PageSource::Take(int64_t capacity) {
  const int64_t length = MappedLength(capacity);
  if (length > left_ && length <= kSharedBytes / 4) {
    if (std::byte* const shared = MapHugePages(kSharedBytes)) {
      if (left_ > 0) munmap(next_, left_);
      next_ = shared;
      left_ = kSharedBytes;
    }
  }
  const bool shares = length <= left_;
  std::byte* const start = shares ? std::exchange(next_, next_ + length) : MapHugePages(length);
  if (start == nullptr) return nullptr;
  if (shares) left_ -= length;
  // Stepping by 17 lines visits all 64 offsets, and keeps consecutive blocks far apart.
  return start + kAlignment * 17 * taken_++ % kAliasingPeriod;
}

void PageSource::GiveBack(std::byte* data, int64_t capacity) {
  munmap(data - reinterpret_cast<uintptr_t>(data) % kAliasingPeriod, MappedLength(capacity));
}

}  // namespace tilerun
