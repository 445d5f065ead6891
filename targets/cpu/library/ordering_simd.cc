#include "targets/cpu/library/ordering_simd.h"

#include <algorithm>
#include <limits>

#include "targets/cpu/library/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/library/ordering_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilerun::library::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void RankWords(uint64_t* words, int64_t count) {
  const hn::ScalableTag<int32_t> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  HWY_ALIGN int32_t keys[kMaxRankedWords + kLanes];
  HWY_ALIGN int32_t ranks[kMaxRankedWords];
  uint64_t unsorted[kMaxRankedWords];
  for (int64_t i = 0; i < count; ++i) {
    unsorted[i] = words[i];
    keys[i] = static_cast<int32_t>(words[i] >> 32) ^ std::numeric_limits<int32_t>::min();
  }
  hn::StoreU(hn::Zero(d), d, keys + count);

  // A true mask is -1 as a vector.
  for (int64_t first = 0; first < count; first += kLanes) {
    const auto mine = hn::Load(d, keys + first);
    const int64_t last = std::min(first + kLanes, count);
    auto rank = hn::Set(d, static_cast<int32_t>(first));
#pragma GCC unroll 4
    for (int64_t j = 0; j < first; ++j) {
      rank = hn::Add(rank, hn::VecFromMask(d, hn::Gt(hn::Set(d, keys[j]), mine)));
    }
    auto is_later = hn::Iota(d, 0);  // Positive in the lanes after j.
    for (int64_t j = first; j < last; ++j, is_later = hn::Sub(is_later, hn::Set(d, 1))) {
      const auto other = hn::Set(d, keys[j]);
      const auto wins_tie = hn::And(hn::Eq(other, mine), hn::Gt(is_later, hn::Zero(d)));
      rank = hn::Sub(rank, hn::VecFromMask(d, hn::Or(hn::Lt(other, mine), wins_tie)));
    }
#pragma GCC unroll 4
    for (int64_t j = last; j < count; ++j) {
      rank = hn::Sub(rank, hn::VecFromMask(d, hn::Lt(hn::Set(d, keys[j]), mine)));
    }
    hn::Store(rank, d, ranks + first);
  }
  for (int64_t i = 0; i < count; ++i) words[ranks[i]] = unsorted[i];
}

template <typename Int>
void FindMaxima(const Int* bits, int64_t count, int64_t length, OrderedKey<Int> key, Int* maxima) {
  const hn::ScalableTag<Int> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const auto flip_if_negative = hn::Set(d, key.flip_if_negative);
  const auto flip = hn::Set(d, key.flip);
  for (int64_t chunk = 0; chunk < count; ++chunk, bits += length) {
    auto greatest = hn::Set(d, std::numeric_limits<Int>::min());
    for (int64_t i = 0; i < length; i += kLanes) {
      const auto x = hn::LoadU(d, bits + i);
      const auto flipped = hn::Xor(flip, hn::And(hn::BroadcastSignBit(x), flip_if_negative));
      greatest = hn::Max(greatest, hn::Xor(x, flipped));
    }
    maxima[chunk] = hn::GetLane(hn::MaxOfLanes(d, greatest));
  }
}

void FindMaxima32(const int32_t* bits, int64_t count, int64_t length, OrderedKey<int32_t> key,
                  int32_t* maxima) {
  FindMaxima(bits, count, length, key, maxima);
}

void FindMaxima64(const int64_t* bits, int64_t count, int64_t length, OrderedKey<int64_t> key,
                  int64_t* maxima) {
  FindMaxima(bits, count, length, key, maxima);
}

}  // namespace tilerun::library::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilerun::library {

HWY_EXPORT(RankWords);
HWY_EXPORT(FindMaxima32);
HWY_EXPORT(FindMaxima64);

void SortByRanking(uint64_t* words, int64_t count) {
  HWY_DYNAMIC_DISPATCH(RankWords)(words, count);
}

void ChunkMaxima(const int32_t* bits, int64_t count, int64_t length, OrderedKey<int32_t> key,
                 int32_t* maxima) {
  HWY_DYNAMIC_DISPATCH(FindMaxima32)(bits, count, length, key, maxima);
}

void ChunkMaxima(const int64_t* bits, int64_t count, int64_t length, OrderedKey<int64_t> key,
                 int64_t* maxima) {
  HWY_DYNAMIC_DISPATCH(FindMaxima64)(bits, count, length, key, maxima);
}

}  // namespace tilerun::library
#endif
