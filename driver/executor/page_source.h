// Where the pool of host memory gets its larger blocks. Internal to driver/.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tilerun {

inline constexpr int64_t kHugePage = 2 << 20;

// Cuts blocks one after another from mappings that ask for transparent huge pages, so that arrays
// smaller than a huge page lie in one too. Reading them is then about a third quicker in a virtual
// machine. One thread may call Take at a time.
class PageSource {
 public:
  PageSource() = default;
  ~PageSource();
  PageSource(const PageSource&) = delete;
  PageSource& operator=(const PageSource&) = delete;

  // On a multiple of kAlignment. Null if the system refuses.
  std::byte* Take(int64_t capacity);

  // Any thread may call, also after the source is gone.
  static void GiveBack(std::byte* data, int64_t capacity);

 private:
  // What is left of the last mapping.
  std::byte* next_ = nullptr;
  int64_t left_ = 0;

  uint32_t taken_ = 0;
};

}  // namespace tilerun
