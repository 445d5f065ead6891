#pragma once

#include <cstddef>
#include <cstdint>

#include "base/aligned_bytes.h"

namespace tilerun {

// Uninitialised, aligned working memory for the length of a scope. Each thread keeps a bounded
// amount for its next kernel, which then neither allocates nor takes page faults.
class ScratchBytes {
 public:
  explicit ScratchBytes(size_t size);  // Throws std::bad_alloc.
  ~ScratchBytes();
  ScratchBytes(const ScratchBytes&) = delete;
  ScratchBytes& operator=(const ScratchBytes&) = delete;

  std::byte* data() const { return bytes_.get(); }

 private:
  AlignedBytes bytes_;
  size_t capacity_ = 0;
};

template <typename T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : bytes_(count * sizeof(T)) {}

  T* data() const { return reinterpret_cast<T*>(bytes_.data()); }
  T& operator[](int64_t index) const { return data()[index]; }

 private:
  ScratchBytes bytes_;
};

}  // namespace tilerun
