#pragma once

#include <algorithm>
#include <cstdint>

namespace tilerun::cpu {

// A count near `wanted` that divides `size`, if there is one.
inline int64_t EvenPartsNear(int64_t size, int64_t wanted) {
  for (int64_t distance = 0; distance <= std::min<int64_t>(wanted / 2, 1024); ++distance) {
    if (size % (wanted + distance) == 0) return wanted + distance;
    if (size % (wanted - distance) == 0 && wanted - distance > 1) return wanted - distance;
  }
  return wanted;
}

}  // namespace tilerun::cpu
