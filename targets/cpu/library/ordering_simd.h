// The vector code of sort and top_k.
#pragma once

#include <cstdint>

namespace tilerun::library {

inline constexpr int64_t kMaxRankedWords = 128;

// Stably sorts up to kMaxRankedWords words by their high halves. It counts the words that precede
// each one, which takes no branch that depends on the data.
void SortByRanking(uint64_t* words, int64_t count);

// Many rows of up to kMaxShortRow elements are ranked so many at a time, one in each lane.
inline constexpr int64_t kShortRowsAtOnce = 16;
inline constexpr int64_t kMaxShortRow = 48;
inline bool AreShortRows(int64_t count, int64_t length) {
  return count >= kShortRowsAtOnce / 2 && length <= kMaxShortRow;
}

// Gives each element its position after a stable sort of its row. The digits of the keys are an
// aligned array of [length, places, kShortRowsAtOnce], and the ranks one without the places.
void RankShortRows(const uint32_t* digits, int64_t length, int64_t places, int32_t* ranks);

// Maps the bits of a real number to a signed integer of the same width and the same total order.
template <typename Int>
struct OrderedKey {
  Int flip_if_negative;  // The magnitude of a float.
  Int flip;              // The top bit of an unsigned number.

  Int operator()(Int bits) const { return bits ^ flip ^ (bits < 0 ? flip_if_negative : 0); }
};

// A chunk's length must be a multiple of this.
inline constexpr int64_t kChunkUnit = 16;

// The greatest key in each of `count` chunks that follow one another.
void ChunkMaxima(const int32_t* bits, int64_t count, int64_t length, OrderedKey<int32_t> key,
                 int32_t* maxima);
void ChunkMaxima(const int64_t* bits, int64_t count, int64_t length, OrderedKey<int64_t> key,
                 int64_t* maxima);

}  // namespace tilerun::library
