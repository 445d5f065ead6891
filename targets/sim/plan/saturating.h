// Arithmetic on counts that are never negative, and that absurd shapes or trips could overflow.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

namespace tilerun::tiles {

inline constexpr int64_t kMaxCount = std::numeric_limits<int64_t>::max();

inline int64_t Plus(int64_t a, int64_t b) {
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? kMaxCount : sum;
}

inline int64_t Times(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? kMaxCount : product;
}

inline double Real(int64_t count) { return static_cast<double>(count); }

// Rounds up.
inline int64_t Count(double real) {
  return real < Real(kMaxCount) ? static_cast<int64_t>(std::ceil(real)) : kMaxCount;
}

}  // namespace tilerun::tiles
