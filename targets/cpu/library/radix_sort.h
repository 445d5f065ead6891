// Stable sorting of indices by keys of any length, 32 bits at a time.
#pragma once

#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "targets/cpu/library/ranges.h"

namespace tilerun::library {

// A word holds an index in its low half, and one digit of that index's key in its high half.
inline constexpr int64_t kMaxSortedIndices = 0xFFFF'FFFF;
inline uint32_t IndexOf(uint64_t word) { return static_cast<uint32_t>(word); }
inline uint64_t WithDigit(uint64_t word, uint32_t digit) {
  return uint64_t{digit} << 32 | IndexOf(word);
}

// As ForEachRange, but at no cost for the many rows that are too short to share.
template <typename Body>
void ForEachRangeOfRow(int64_t length, double cycles_each, const Body& body) {
  constexpr int64_t kLeastSharedLength = 16 << 10;
  length < kLeastSharedLength ? body(Range{0, length}) : ForEachRange(length, cycles_each, body);
}

// Gives each word its digit at one place, where place 0 is the most significant. Several threads
// may call at once.
using DigitLoader = absl::FunctionRef<void(int place, std::span<uint64_t> words)>;

// Later digits are loaded only for the words that tie on earlier ones. `spare` has as much room as
// `words`. Long inputs use the shared pool.
void SortIndices(std::span<uint64_t> words, uint64_t* spare, int places, DigitLoader load_digits);

}  // namespace tilerun::library
