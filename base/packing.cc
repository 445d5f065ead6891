#include "base/packing.h"

namespace tilerun {
namespace {

constexpr std::byte kLowHalf{0x0f};

}  // namespace

void PackPairs(const std::byte* elements, std::byte* pairs, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count / 2; ++i) {
    pairs[i] = (elements[2 * i] & kLowHalf) | (elements[2 * i + 1] << 4);
  }
  if (count % 2 == 1) pairs[count / 2] = elements[count - 1] & kLowHalf;
}

void UnpackPairs(const std::byte* pairs, std::byte* elements, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count / 2; ++i) {
    elements[2 * i] = pairs[i] & kLowHalf;
    elements[2 * i + 1] = pairs[i] >> 4;
  }
  if (count % 2 == 1) elements[count - 1] = pairs[count / 2] & kLowHalf;
}

}  // namespace tilerun
