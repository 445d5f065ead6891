#include "targets/cpu/library/radix_sort.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>
#include <vector>

#include "base/scratch.h"
#include "targets/cpu/library/ordering_simd.h"
#include "targets/cpu/library/ranges.h"
#include "targets/cpu/machine.h"

namespace tilerun::library {
namespace {

constexpr int kMaxBucketBits = 11;

// From this size on, words are first split by their top bits into buckets that fit the cache.
int64_t MinSplitWords() { return HostMachine().l1_bytes / 4; }

// Some neighbouring bits of a word.
struct Field {
  int shift;
  int bits;

  int64_t bucket_count() const { return int64_t{1} << bits; }
  uint64_t operator()(uint64_t word) const { return word >> shift & (bucket_count() - 1); }
};

void Count(std::span<const uint64_t> words, Field field, uint32_t* counts) {
  std::fill_n(counts, field.bucket_count(), 0);
#pragma GCC unroll 4
  for (const uint64_t word : words) ++counts[field(word)];
}

void Deal(std::span<const uint64_t> words, Field field, uint32_t* next, uint64_t* to) {
#pragma GCC unroll 4
  for (const uint64_t word : words) to[next[field(word)]++] = word;
}

void SortByDigit(std::span<uint64_t> words, uint64_t* spare);

// Calls `body` on each run of two or more words that are equal above their lowest `shift` bits.
void ForEachTie(std::span<uint64_t> words, int shift,
                absl::FunctionRef<void(std::span<uint64_t>)> body) {
  for (size_t first = 0, last = 1; last < words.size(); first = last++) {
    while (last < words.size() && (words[last] ^ words[first]) >> shift == 0) ++last;
    if (last - first > 1) body(words.subspan(first, last - first));
  }
}

// Vectors sort 32-bit numbers twice as fast as words, so sort each word's position behind as many
// of its leading bits as fit. Few words tie on those.
void SortByLeadingBits(std::span<uint64_t> words, uint64_t* spare, Field varying) {
  const int position_bits = static_cast<int>(std::bit_width(words.size() - 1));
  const int bits = std::min(varying.bits, 32 - position_bits);
  const Field leading = {varying.shift + varying.bits - bits, bits};
  const Scratch<uint32_t> keys(std::ssize(words));
  for (int64_t i = 0; i < std::ssize(words); ++i) {
    keys[i] = static_cast<uint32_t>(leading(words[i]) << position_bits | i);
  }
  thread_local const hwy::Sorter sorter;
  sorter(keys.data(), words.size(), hwy::SortAscending());
  std::ranges::copy(words, spare);
  const Field position = {0, position_bits};
  for (int64_t i = 0; i < std::ssize(words); ++i) words[i] = spare[position(keys[i])];
  if (bits == varying.bits) return;
  ForEachTie(words, leading.shift, [&](std::span<uint64_t> tie) { SortByDigit(tie, spare); });
}

void SplitAndSort(std::span<uint64_t> words, uint64_t* spare, Field top) {
  const int64_t size = std::ssize(words);
  const int64_t buckets = top.bucket_count();
  const int64_t parts = UsefulThreads(static_cast<double>(size));
  const auto part_words = [&](int64_t part) {
    const Range range = PartOf(size, parts, part);
    return words.subspan(range.begin, range.size());
  };
  const Scratch<uint32_t> next(parts * buckets);
  ParallelFor(parts, [&](int64_t part) { Count(part_words(part), top, &next[part * buckets]); });
  const Scratch<uint32_t> starts(buckets + 1);
  uint32_t start = 0;
  for (int64_t b = 0; b < buckets; ++b) {
    starts[b] = start;
    for (int64_t p = 0; p < parts; ++p) start += std::exchange(next[p * buckets + b], start);
  }
  starts[buckets] = start;
  ParallelFor(parts,
              [&](int64_t part) { Deal(part_words(part), top, &next[part * buckets], spare); });

  // Each range takes the buckets that start in it.
  ForEachRange(size, /*cycles_each=*/12, [&](Range range) {
    for (const uint32_t* at = std::lower_bound(starts.data(), &starts[buckets], range.begin);
         *at < range.end; ++at) {
      const std::span<uint64_t> bucket(spare + at[0], spare + at[1]);
      SortByDigit(bucket, &words[at[0]]);
      std::ranges::copy(bucket, &words[at[0]]);
    }
  });
}

void SortByDigit(std::span<uint64_t> words, uint64_t* spare) {
  const int64_t size = std::ssize(words);
  if (size < 2) return;
  if (size <= kMaxRankedWords) return SortByRanking(words.data(), size);
  std::atomic<uint64_t> all_differences = 0;
  ForEachRangeOfRow(size, /*cycles_each=*/0.5, [&](Range part) {
    uint64_t own = 0;
#pragma GCC unroll 4
    for (const uint64_t word : words.subspan(part.begin, part.size())) own |= word ^ words[0];
    all_differences |= own;
  });
  const uint64_t differences = all_differences >> 32 << 32;
  if (differences == 0) return;
  const int low = std::countr_zero(differences);
  const int high = 64 - std::countl_zero(differences);
  if (size < MinSplitWords()) return SortByLeadingBits(words, spare, {low, high - low});
  const int bits = std::min(high - low, kMaxBucketBits);
  SplitAndSort(words, spare, {high - bits, bits});
}

void SortFromPlace(std::span<uint64_t> words, uint64_t* spare, int place, int places,
                   DigitLoader load_digits) {
  const int64_t size = std::ssize(words);
  ForEachRangeOfRow(size, /*cycles_each=*/2, [&](Range part) {
    load_digits(place, words.subspan(part.begin, part.size()));
  });
  SortByDigit(words, spare);
  if (place + 1 == places) return;

  const auto sort_ties = [&](int64_t first, int64_t end) {
    ForEachTie(words.subspan(first, end - first), 32, [&](std::span<uint64_t> tie) {
      SortFromPlace(tie, spare + (tie.data() - words.data()), place + 1, places, load_digits);
    });
  };
  if (size < MinSplitWords()) return sort_ties(0, size);
  // Parts end where ties do. That is found first, since sorting a tie changes its digits.
  const int64_t parts = 4 * UsefulThreads(static_cast<double>(size));
  std::vector<int64_t> cuts = {0};
  for (int64_t part = 0; part < parts; ++part) {
    const uint64_t last = words[PartOf(size, parts, part).end - 1] | kMaxSortedIndices;
    const auto end =
        std::ranges::partition_point(words, [&](uint64_t word) { return word <= last; });
    if (end - words.begin() > cuts.back()) cuts.push_back(end - words.begin());
  }
  ParallelFor(std::ssize(cuts) - 1, [&](int64_t part) { sort_ties(cuts[part], cuts[part + 1]); });
}

}  // namespace

void SortIndices(std::span<uint64_t> words, uint64_t* spare, int places, DigitLoader load_digits) {
  SortFromPlace(words, spare, 0, places, load_digits);
}

}  // namespace tilerun::library
