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

// kPlaces is 0 for any number.
template <int64_t kPlaces>
void RankRowsOf(const uint32_t* digits, int64_t length, int64_t any_places, int32_t* ranks) {
  const hn::CappedTag<int32_t, kShortRowsAtOnce> d;
  const int64_t places = kPlaces != 0 ? kPlaces : any_places;
  for (int64_t row = 0; row < kShortRowsAtOnce; row += hn::MaxLanes(d)) {
    const auto digit = [&](int64_t i, int64_t place) HWY_ATTR {
      const uint32_t* at = digits + (i * places + place) * kShortRowsAtOnce + row;
      return hn::Xor(hn::Load(d, reinterpret_cast<const int32_t*>(at)),
                     hn::Set(d, std::numeric_limits<int32_t>::min()));
    };
    for (int64_t j = 0; j < length; ++j) {
      auto rank = hn::Set(d, static_cast<int32_t>(j));
      const auto last_digit = digit(j, places - 1);
      for (int64_t i = 0; i < j; ++i) {
        auto is_after = hn::Gt(digit(i, places - 1), last_digit);
        for (int64_t place = places - 2; place >= 0; --place) {
          const auto earlier = digit(i, place);
          const auto later = digit(j, place);
          is_after = hn::Or(hn::Gt(earlier, later), hn::And(hn::Eq(earlier, later), is_after));
        }
        int32_t* const other = ranks + i * kShortRowsAtOnce + row;
        hn::Store(hn::Sub(hn::Load(d, other), hn::VecFromMask(d, is_after)), d, other);
        rank = hn::Add(rank, hn::VecFromMask(d, is_after));
      }
      hn::Store(rank, d, ranks + j * kShortRowsAtOnce + row);
    }
  }
}

void RankRows(const uint32_t* digits, int64_t length, int64_t places, int32_t* ranks) {
  const auto rank = places == 1 ? RankRowsOf<1> : places == 2 ? RankRowsOf<2> : RankRowsOf<0>;
  rank(digits, length, places, ranks);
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
HWY_EXPORT(RankRows);
HWY_EXPORT(FindMaxima32);
HWY_EXPORT(FindMaxima64);

void SortByRanking(uint64_t* words, int64_t count) {
  HWY_DYNAMIC_DISPATCH(RankWords)(words, count);
}

void RankShortRows(const uint32_t* digits, int64_t length, int64_t places, int32_t* ranks) {
  HWY_DYNAMIC_DISPATCH(RankRows)(digits, length, places, ranks);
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
