// The sorts that passes::ExtractSortKeys leaves: stable, and ascending by unsigned keys.
#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/scratch.h"
#include "base/status.h"
#include "targets/cpu/library/factories.h"
#include "targets/cpu/library/ordering_simd.h"
#include "targets/cpu/library/radix_sort.h"
#include "targets/cpu/library/ranges.h"
#include "targets/cpu/library/simd.h"

namespace tilerun::library {
namespace {

template <typename Digit>
void LoadDigits(const std::byte* first, int64_t step, std::span<uint64_t> words) {
  for (uint64_t& word : words) {
    Digit digit;
    std::memcpy(&digit, first + IndexOf(word) * step, sizeof(Digit));
    word = WithDigit(word, digit);
  }
}

template <size_t kBytes>
void Permute(const std::byte* from, std::span<const uint64_t> order, int64_t step, std::byte* to) {
  for (const uint64_t word : order) {
    std::memcpy(to, from + IndexOf(word) * step, kBytes);
    to += step;
  }
}

// Rows that are ranked side by side, in elements. The last may be repeated.
struct ShortRows {
  std::array<int64_t, kShortRowsAtOnce> starts;
  int64_t length;
  int64_t stride;
};

template <typename Digit>
void LoadShortRows(const std::byte* first, int64_t bytes, const ShortRows& rows, int64_t places,
                   uint32_t* digits) {
  for (int64_t i = 0; i < rows.length; ++i, digits += places * kShortRowsAtOnce) {
    const std::byte* const column = first + i * rows.stride * bytes;
    TILERUN_UNROLL for (int64_t row = 0; row < kShortRowsAtOnce; ++row) {
      Digit digit;
      std::memcpy(&digit, column + rows.starts[row] * bytes, sizeof(Digit));
      digits[row] = digit;
    }
  }
}

template <size_t kBytes>
void PermuteShortRows(const std::byte* from, const ShortRows& rows, const int32_t* ranks,
                      std::byte* to) {
  const int64_t length = rows.length;
  const int64_t step = rows.stride * kBytes;
  for (int64_t row = 0; row < kShortRowsAtOnce; ++row) {
    const int64_t start = rows.starts[row] * kBytes;
    for (int64_t i = 0; i < length; ++i)
      std::memcpy(to + start + ranks[i * kShortRowsAtOnce + row] * step, from + start + i * step,
                  kBytes);
  }
}

class Sort final : public LibraryKernel {
 public:
  explicit Sort(const ir::Op& op)
      : length_(op.shape().dims[op.Int(ir::Attr::kDimension)]),
        stride_(RowMajorStrides(op.shape().dims)[op.Int(ir::Attr::kDimension)]),
        row_count_(length_ == 0 ? 0 : op.shape().element_count() / length_) {
    for (const ir::Value* operand : op.operands) {
      const int bytes = ByteWidth(operand->shape.type);
      arrays_.push_back(bytes == 1   ? ArrayOf<1>()
                        : bytes == 2 ? ArrayOf<2>()
                        : bytes == 4 ? ArrayOf<4>()
                        : bytes == 8 ? ArrayOf<8>()
                                     : ArrayOf<16>());
    }
    for (int64_t key = 0; key < op.Int(ir::Attr::kKeyCount); ++key) {
      const int64_t bytes = arrays_[key].bytes;
      if (bytes == 8) places_.push_back(PlaceOf<uint32_t>(key, /*offset=*/4));
      places_.push_back(bytes == 1   ? PlaceOf<uint8_t>(key)
                        : bytes == 2 ? PlaceOf<uint16_t>(key)
                                     : PlaceOf<uint32_t>(key));
    }
  }

  absl::Status Run(const RunInfo&, Operands operands, Results results) const override {
    if (AreShortRows(row_count_, length_)) {
      ForEachRange(CeilDiv(row_count_, kShortRowsAtOnce),
                   8 * static_cast<double>(kShortRowsAtOnce * length_),
                   [&](Range groups) { SortShortRows(operands, results, groups); });
      return absl::OkStatus();
    }
    ForEachRange(row_count_, 20 * static_cast<double>(length_), [&](Range rows) {
      const Scratch<uint64_t> words(2 * length_);
      for (int64_t row = rows.begin; row < rows.end; ++row)
        SortRow(operands, results, StartOf(row), words.data());
    });
    return absl::OkStatus();
  }

 private:
  struct Array {
    int64_t bytes;
    decltype(&Permute<1>) permute;
    decltype(&PermuteShortRows<1>) permute_short_rows;
  };
  // Where one digit of the keys lies, on a little-endian machine.
  struct Place {
    int64_t operand;
    int64_t offset;
    decltype(&LoadDigits<uint8_t>) load;
    decltype(&LoadShortRows<uint8_t>) load_short_rows;
  };

  template <size_t kBytes>
  static Array ArrayOf() {
    return {kBytes, Permute<kBytes>, PermuteShortRows<kBytes>};
  }
  template <typename Digit>
  static Place PlaceOf(int64_t operand, int64_t offset = 0) {
    return {operand, offset, LoadDigits<Digit>, LoadShortRows<Digit>};
  }

  int64_t StartOf(int64_t row) const {
    return stride_ == 1 ? row * length_ : row / stride_ * stride_ * length_ + row % stride_;
  }

  void SortShortRows(Operands operands, Results results, Range groups) const {
    const int64_t places = std::ssize(places_);
    const Scratch<uint32_t> digits(length_ * places * kShortRowsAtOnce);
    const Scratch<int32_t> ranks(length_ * kShortRowsAtOnce);
    ShortRows rows = {.length = length_, .stride = stride_};
    for (int64_t group = groups.begin; group < groups.end; ++group) {
      for (int64_t i = 0; i < kShortRowsAtOnce; ++i)
        rows.starts[i] = StartOf(std::min(group * kShortRowsAtOnce + i, row_count_ - 1));
      for (int64_t i = 0; i < places; ++i) {
        const Place& place = places_[i];
        place.load_short_rows(operands[place.operand] + place.offset, arrays_[place.operand].bytes,
                              rows, places, &digits[i * kShortRowsAtOnce]);
      }
      RankShortRows(digits.data(), length_, places, ranks.data());
      for (size_t i = 0; i < arrays_.size(); ++i)
        arrays_[i].permute_short_rows(operands[i], rows, ranks.data(), results[i]);
    }
  }

  void SortRow(Operands operands, Results results, int64_t start, uint64_t* words) const {
    const std::span<uint64_t> order(words, length_);
    ForEachRangeOfRow(length_, /*cycles_each=*/1, [&](Range part) {
      std::iota(words + part.begin, words + part.end, part.begin);
    });
    SortIndices(order, words + length_, static_cast<int>(places_.size()),
                [&](int index, std::span<uint64_t> tied) {
                  const Place& place = places_[index];
                  const int64_t bytes = arrays_[place.operand].bytes;
                  place.load(operands[place.operand] + start * bytes + place.offset,
                             stride_ * bytes, tied);
                });
    const auto permute = [&](Range part) {
      // The words hold a key of one digit, which spares reading it all over the row.
      const bool holds_key = places_.size() == 1 && arrays_[0].bytes == sizeof(uint32_t);
      for (int64_t i = part.begin; holds_key && i < part.end; ++i) {
        const auto key = static_cast<uint32_t>(words[i] >> 32);
        std::memcpy(results[0] + (start + i * stride_) * sizeof(key), &key, sizeof(key));
      }
      for (size_t i = holds_key ? 1 : 0; i < arrays_.size(); ++i) {
        const int64_t bytes = arrays_[i].bytes;
        arrays_[i].permute(operands[i] + start * bytes, order.subspan(part.begin, part.size()),
                           stride_ * bytes, results[i] + (start + part.begin * stride_) * bytes);
      }
    };
    ForEachRangeOfRow(length_, 2 * static_cast<double>(arrays_.size()), permute);
  }

  const int64_t length_, stride_, row_count_;
  std::vector<Array> arrays_;
  std::vector<Place> places_;
};

}  // namespace

KernelOr MakeSort(const ir::Op& op) {
  const int64_t key_count = op.Int(ir::Attr::kKeyCount);
  if (key_count == 0) {
    return ir::OpError(absl::StatusCode::kUnimplemented, op, "only the evaluator runs comparators");
  }
  for (int64_t key = 0; key < key_count; ++key) {
    const ElementType type = op.operand_shape(key).type;
    TILERUN_CHECK(IsUnsigned(type) && BitWidth(type) >= 8);
  }
  if (op.shape().dims[op.Int(ir::Attr::kDimension)] > kMaxSortedIndices) {
    return ir::OpError(absl::StatusCode::kUnimplemented, op,
                       absl::StrCat("a row may have at most ", kMaxSortedIndices, " elements"));
  }
  return std::make_unique<Sort>(op);
}

}  // namespace tilerun::library
