#pragma once

namespace tilerun {

// While it lives, this thread counts as keeping a CPU busy, or as not doing so. Compute threads
// give way to busy ones, with which they could only take turns. Create and destroy it on one
// thread.
class ScopedBusy {
 public:
  explicit ScopedBusy(bool busy = true);
  ~ScopedBusy();
  ScopedBusy(const ScopedBusy&) = delete;
  ScopedBusy& operator=(const ScopedBusy&) = delete;

 private:
  const bool was_busy_;
};

}  // namespace tilerun
