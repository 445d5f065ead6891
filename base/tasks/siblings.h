#pragma once

#include <cstdint>

namespace tilerun {

// While it lives, this thread plans or runs one of so many tasks that run side by side, and
// ThreadCount gives it only its share of the threads. Cutting a task's work for all of them would
// repeat work. Create and destroy it on one thread.
class ScopedSiblings {
 public:
  explicit ScopedSiblings(int64_t tasks);
  ~ScopedSiblings();
  ScopedSiblings(const ScopedSiblings&) = delete;
  ScopedSiblings& operator=(const ScopedSiblings&) = delete;

 private:
  const int outer_share_;
};

}  // namespace tilerun
