// The sorts that passes::ExtractSortKeys leaves: stable, and ascending by unsigned keys.
#include <cstring>
#include <numeric>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/scratch.h"
#include "base/status.h"
#include "targets/cpu/library/factories.h"
#include "targets/cpu/library/radix_sort.h"
#include "targets/cpu/library/ranges.h"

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

class Sort final : public LibraryKernel {
 public:
  explicit Sort(const ir::Op& op)
      : length_(op.shape().dims[op.Int(ir::Attr::kDimension)]),
        stride_(RowMajorStrides(op.shape().dims)[op.Int(ir::Attr::kDimension)]),
        row_count_(length_ == 0 ? 0 : op.shape().element_count() / length_) {
    for (const ir::Value* operand : op.operands) {
      const int bytes = ByteWidth(operand->shape.type);
      arrays_.push_back({bytes, bytes == 1   ? Permute<1>
                                : bytes == 2 ? Permute<2>
                                : bytes == 4 ? Permute<4>
                                : bytes == 8 ? Permute<8>
                                             : Permute<16>});
    }
    for (int64_t key = 0; key < op.Int(ir::Attr::kKeyCount); ++key) {
      const int64_t bytes = arrays_[key].bytes;
      if (bytes == 8) places_.push_back({key, /*offset=*/4, LoadDigits<uint32_t>});
      places_.push_back({key, /*offset=*/0,
                         bytes == 1   ? LoadDigits<uint8_t>
                         : bytes == 2 ? LoadDigits<uint16_t>
                                      : LoadDigits<uint32_t>});
    }
  }

  absl::Status Run(const RunInfo&, Operands operands, Results results) const override {
    ForEachRange(row_count_, 20 * static_cast<double>(length_), [&](Range rows) {
      const Scratch<uint64_t> words(2 * length_);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const int64_t start =
            stride_ == 1 ? row * length_ : row / stride_ * stride_ * length_ + row % stride_;
        SortRow(operands, results, start, words.data());
      }
    });
    return absl::OkStatus();
  }

 private:
  struct Array {
    int64_t bytes;
    decltype(&Permute<1>) permute;
  };
  // Where one digit of the keys lies, on a little-endian machine.
  struct Place {
    int64_t operand;
    int64_t offset;
    decltype(&LoadDigits<uint8_t>) load;
  };

  void SortRow(Operands operands, Results results, int64_t start, uint64_t* words) const {
    const std::span<uint64_t> order(words, length_);
    std::iota(order.begin(), order.end(), 0);
    SortIndices(order, words + length_, static_cast<int>(places_.size()),
                [&](int index, std::span<uint64_t> tied) {
                  const Place& place = places_[index];
                  const int64_t bytes = arrays_[place.operand].bytes;
                  place.load(operands[place.operand] + start * bytes + place.offset,
                             stride_ * bytes, tied);
                });
    const auto permute = [&](Range part) {
      for (size_t i = 0; i < arrays_.size(); ++i) {
        const int64_t bytes = arrays_[i].bytes;
        arrays_[i].permute(operands[i] + start * bytes, order.subspan(part.begin, part.size()),
                           stride_ * bytes, results[i] + (start + part.begin * stride_) * bytes);
      }
    };
    if (row_count_ > 1) return permute({0, length_});
    ForEachRange(length_, 2 * static_cast<double>(arrays_.size()), permute);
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
