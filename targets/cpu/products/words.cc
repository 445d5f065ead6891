#include "targets/cpu/products/words.h"

#include <algorithm>
#include <type_traits>

#include "targets/cpu/library/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/products/words.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilerun::library::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename From, typename To>
void ResizeEach(const std::byte* from, int64_t count, uint8_t flip, std::byte* to) {
  const auto* const source = reinterpret_cast<const From*>(from);
  auto* const target = reinterpret_cast<To*>(to);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) target[i] = static_cast<To>(source[i]) ^ flip;
}

template <typename From>
Resize ResizeFrom(int to_bytes) {
  if (to_bytes == 1) return ResizeEach<From, uint8_t>;
  return to_bytes == 2 ? ResizeEach<From, uint16_t> : ResizeEach<From, uint32_t>;
}

template <typename Element>
void InterleaveLines(const std::byte* lines, int64_t line_bytes, int64_t count, int64_t depth,
                     Panels to) {
  constexpr int64_t kGroup = 4 / sizeof(Element);
  const hn::ScalableTag<uint32_t> d;
  const auto load = [&](int64_t line, int64_t j) HWY_ATTR {
    const auto part = hn::LoadU(hn::Rebind<Element, decltype(d)>(),
                                reinterpret_cast<const Element*>(lines + line * line_bytes) + j);
    if constexpr (sizeof(Element) == 4) {
      return part;
    } else {
      return hn::PromoteTo(d, part);
    }
  };
  for (int64_t start = 0; start < count; start += to.width, to.data += to.step) {
    const int64_t end = std::min(start + to.width, count);
    for (int64_t j = start; j < end; j += static_cast<int64_t>(hn::Lanes(d))) {
      for (int64_t k = 0; k < depth; ++k) {
        const int64_t i = k * kGroup;
        auto words = load(i, j);
        if constexpr (kGroup == 2) words = hn::Or(words, hn::ShiftLeft<16>(load(i + 1, j)));
        if constexpr (kGroup == 4) {
          words =
              hn::Or(hn::Or(words, hn::ShiftLeft<8>(load(i + 1, j))),
                     hn::Or(hn::ShiftLeft<16>(load(i + 2, j)), hn::ShiftLeft<24>(load(i + 3, j))));
        }
        const hn::ScalableTag<float> df;
        hn::StoreU(hn::BitCast(df, words), df, to.data + k * to.width + j - start);
      }
    }
  }
}

}  // namespace

Resize ResizeFor(ElementType from, int to_bytes) {
  if (ByteWidth(from) == 4) return ResizeEach<uint32_t, uint32_t>;
  if (ByteWidth(from) == 2)
    return (IsSigned(from) ? ResizeFrom<int16_t> : ResizeFrom<uint16_t>)(to_bytes);
  return (IsSigned(from) ? ResizeFrom<int8_t> : ResizeFrom<uint8_t>)(to_bytes);
}

Interleave InterleaveFor(int group) {
  if (group == 4) return InterleaveLines<uint8_t>;
  return group == 2 ? InterleaveLines<uint16_t> : InterleaveLines<uint32_t>;
}

}  // namespace tilerun::library::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilerun::library {

HWY_EXPORT(ResizeFor);
HWY_EXPORT(InterleaveFor);

Resize BestResize(ElementType from, int to_bytes) {
  return HWY_DYNAMIC_DISPATCH(ResizeFor)(from, to_bytes);
}

Interleave BestInterleave(int group) { return HWY_DYNAMIC_DISPATCH(InterleaveFor)(group); }

}  // namespace tilerun::library
#endif
