#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "base/scratch.h"
#include "targets/cpu/library/factories.h"
#include "targets/cpu/library/ordering_simd.h"
#include "targets/cpu/library/radix_sort.h"
#include "targets/cpu/library/ranges.h"

namespace tilerun::library {
namespace {

// Int is int64_t for elements of 64 bits. Narrower ones are moved to the top of an int32_t.
template <typename Int>
class TopK final : public LibraryKernel {
 public:
  explicit TopK(const ir::Op& op)
      : bits_(BitWidth(op.shape().type)),
        bytes_(ByteWidth(op.shape().type)),
        length_(op.operand_shape(0).dims.back()),
        k_(op.Int(ir::Attr::kK)),
        row_count_(k_ == 0 ? 0 : op.shape().element_count() / k_) {
    const ElementType type = op.shape().type;
    const bool has_sign = IsSigned(type) || (IsFloat(type) && type != ElementType::kF8E8M0FNU &&
                                             type != ElementType::kF8E5M3FNU);
    key_ = {.flip_if_negative = IsFloat(type) && has_sign ? std::numeric_limits<Int>::max() : 0,
            .flip = has_sign ? 0 : std::numeric_limits<Int>::min()};
    nan_is_negative_zero_ = type == ElementType::kF8E4M3FNUZ ||
                            type == ElementType::kF8E4M3B11FNUZ || type == ElementType::kF8E5M2FNUZ;
    // This balances choosing among the chunks against searching the k that are chosen.
    if (k_ > 0 && length_ >= 2 * kChunkUnit * k_) {
      const double balanced = 3 * std::sqrt(static_cast<double>(length_) / static_cast<double>(k_));
      chunk_length_ = static_cast<int64_t>(balanced) / kChunkUnit * kChunkUnit;
    }
  }

  absl::Status Run(const RunInfo&, Operands operands, Results results) const override {
    if (AreShortRows(row_count_, length_)) {
      ForEachRange(CeilDiv(row_count_, kShortRowsAtOnce),
                   8 * static_cast<double>(kShortRowsAtOnce * length_),
                   [&](Range groups) { RunShortRows(operands[0], results, groups); });
      return absl::OkStatus();
    }
    const int64_t cycles_each = chunk_length_ > 0 ? length_ / 4 + 200 * k_ : 20 * length_;
    ForEachRange(row_count_, static_cast<double>(cycles_each), [&](Range rows) {
      const Scratch<Int> widened(bytes_ == sizeof(Int) ? 0 : length_);
      const Scratch<Int> maxima(chunk_length_ > 0 ? 2 * length_ / chunk_length_ : 0);
      const int64_t most_candidates = chunk_length_ > 0 ? (k_ + 1) * chunk_length_ + k_ : length_;
      const Scratch<uint64_t> words(2 * most_candidates);
      for (int64_t r = rows.begin; r < rows.end; ++r) {
        const std::byte* elements = operands[0] + r * length_ * bytes_;
        const Int* row = Widen(elements, length_, widened.data());
        const int64_t count = FindCandidates(row, maxima.data(), words.data());
        SortDescending(row, {words.data(), static_cast<size_t>(count)}, &words[most_candidates]);
        Write(elements, words.data(), r, results);
      }
    });
    return absl::OkStatus();
  }

 private:
  static constexpr int kPlaces = sizeof(Int) / sizeof(uint32_t);

  static uint32_t DescendingDigit(Int key, int place) {
    return static_cast<uint32_t>((key ^ std::numeric_limits<Int>::max()) >>
                                 32 * (kPlaces - 1 - place));
  }

  // The first k of a row's elements, in the order of `words`.
  void Write(const std::byte* elements, const uint64_t* words, int64_t row, Results results) const {
    const int64_t k = k_;
    const int64_t bytes = bytes_;
    std::byte* const values = results[0] + row * k * bytes;
    std::byte* const indices = results[1] + row * k * sizeof(uint32_t);
    for (int64_t i = 0; i < k; ++i) {
      const uint32_t index = IndexOf(words[i]);
      if (bytes == sizeof(Int)) {
        std::memcpy(values + i * sizeof(Int), elements + index * sizeof(Int), sizeof(Int));
      } else {
        std::memcpy(values + i * bytes, elements + index * bytes, bytes);
      }
      std::memcpy(indices + i * sizeof(index), &index, sizeof(index));
    }
  }

  void RunShortRows(const std::byte* operand, Results results, Range groups) const {
    const int64_t length = length_;
    const OrderedKey<Int> key = key_;
    const Scratch<Int> widened(length * kShortRowsAtOnce);
    const Scratch<uint32_t> digits(length * kPlaces * kShortRowsAtOnce);
    const Scratch<int32_t> ranks(length * kShortRowsAtOnce);
    uint64_t words[kMaxShortRow];
    for (int64_t group = groups.begin; group < groups.end; ++group) {
      const int64_t first = group * kShortRowsAtOnce;
      const int64_t count = std::min(kShortRowsAtOnce, row_count_ - first);
      const std::byte* const elements = operand + first * length * bytes_;
      const Int* const rows = Widen(elements, count * length, widened.data());
      for (int64_t i = 0; i < length; ++i) {
        for (int64_t row = 0; row < kShortRowsAtOnce; ++row) {
          const Int own = key(rows[std::min(row, count - 1) * length + i]);
          for (int place = 0; place < kPlaces; ++place)
            digits[(i * kPlaces + place) * kShortRowsAtOnce + row] = DescendingDigit(own, place);
        }
      }
      RankShortRows(digits.data(), length, kPlaces, ranks.data());
      for (int64_t row = 0; row < count; ++row) {
        for (int64_t i = 0; i < length; ++i) words[ranks[i * kShortRowsAtOnce + row]] = i;
        Write(elements + row * length * bytes_, words, first + row, results);
      }
    }
  }

  const Int* Widen(const std::byte* elements, int64_t count, Int* widened) const {
    if (bytes_ == sizeof(Int)) return reinterpret_cast<const Int*>(elements);
    const auto widen = [&](const auto* narrow) {
      for (int64_t i = 0; i < count; ++i) {
        const bool is_nan = nan_is_negative_zero_ && narrow[i] == 0x80;
        widened[i] = is_nan ? std::numeric_limits<Int>::max()
                            : static_cast<Int>(uint32_t{narrow[i]} << (32 - bits_));
      }
    };
    bytes_ == 1 ? widen(reinterpret_cast<const uint8_t*>(elements))
                : widen(reinterpret_cast<const uint16_t*>(elements));
    return widened;
  }

  // Lists, in order, indices that include the best k, and returns how many. At least k elements
  // reach the k-th greatest of the chunks' maxima, and only the chunks that do need a second look.
  int64_t FindCandidates(const Int* row, Int* maxima, uint64_t* indices) const {
    if (chunk_length_ == 0) {
      std::iota(indices, indices + length_, 0);
      return length_;
    }
    const int64_t chunks = length_ / chunk_length_;
    ForEachRange(chunks, static_cast<double>(chunk_length_) / 4, [&](Range some) {
      ChunkMaxima(row + some.begin * chunk_length_, some.size(), chunk_length_, key_,
                  maxima + some.begin);
    });
    Int* const ranked = std::copy_n(maxima, chunks, maxima + chunks) - chunks;
    std::nth_element(ranked, ranked + k_ - 1, ranked + chunks, std::greater());
    const Int threshold = ranked[k_ - 1];

    const OrderedKey<Int> key = key_;
    int64_t count = 0;
    int64_t ties_wanted = k_;
    for (int64_t chunk = 0; chunk <= chunks; ++chunk) {
      if (chunk < chunks &&
          (maxima[chunk] < threshold || (maxima[chunk] == threshold && ties_wanted <= 0))) {
        continue;
      }
      const int64_t end = std::min((chunk + 1) * chunk_length_, length_);
      for (int64_t i = chunk * chunk_length_; i < end; ++i) {
        if (key(row[i]) < threshold) [[likely]] {
          continue;
        }
        if (key(row[i]) > threshold || ties_wanted-- > 0) indices[count++] = i;
      }
    }
    return count;
  }

  void SortDescending(const Int* row, std::span<uint64_t> words, uint64_t* spare) const {
    SortIndices(words, spare, kPlaces, [&](int place, std::span<uint64_t> tied) {
      const OrderedKey<Int> key = key_;
      for (uint64_t& word : tied)
        word = WithDigit(word, DescendingDigit(key(row[IndexOf(word)]), place));
    });
  }

  const int bits_;
  const int64_t bytes_, length_, k_, row_count_;
  OrderedKey<Int> key_;
  bool nan_is_negative_zero_;
  int64_t chunk_length_ = 0;  // 0 if k is too large a share of the row for filtering to pay.
};

}  // namespace

KernelOr MakeTopK(const ir::Op& op) {
  const Shape& operand = op.operand_shape(0);
  if (IsComplex(operand.type) || operand.dims.back() > std::numeric_limits<int32_t>::max()) {
    return ir::OpError(absl::StatusCode::kUnimplemented, op,
                       absl::StrCat("needs real numbers in rows that s32 can index, but got ",
                                    operand.ToString()));
  }
  if (BitWidth(operand.type) == 64) return std::make_unique<TopK<int64_t>>(op);
  return std::make_unique<TopK<int32_t>>(op);
}

}  // namespace tilerun::library
