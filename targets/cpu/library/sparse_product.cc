#include "targets/cpu/library/sparse_product.h"

#include <algorithm>
#include <complex>
#include <cstdint>
#include <type_traits>

#include "targets/cpu/library/factories.h"
#include "targets/cpu/library/ranges.h"
#include "targets/cpu/library/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/library/sparse_product.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilerun::library::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Entries that lie outside the matrix or its arrays are skipped. Each sum is in the entries' order.
template <typename T, typename Index>
class RowMultiplier {
 public:
  RowMultiplier(const ir::Op& op, Operands operands, std::byte* result)
      : values_(reinterpret_cast<const T*>(operands[0])),
        row_starts_(reinterpret_cast<const Index*>(operands[1])),
        columns_(reinterpret_cast<const Index*>(operands[2])),
        dense_(reinterpret_cast<const T*>(operands[3])),
        result_(reinterpret_cast<T*>(result)),
        entry_count_(op.operand_shape(0).dims[0]),
        depth_(op.operand_shape(3).dims[0]),
        width_(op.shape().rank() == 2 ? op.shape().dims[1] : 1) {}

  void Run(Range rows) const {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const Range entries = {std::max<int64_t>(row_starts_[row], 0),
                             std::min<int64_t>(row_starts_[row + 1], entry_count_)};
      T* out = result_ + row * width_;
      if (width_ == 1) {
        *out = SumOne(entries, dense_, 1);
        continue;
      }
      int64_t done = 0;
      if constexpr (std::is_floating_point_v<T>) {
        done = SumVectors<4>(hn::ScalableTag<T>(), entries, done, out);
        done = SumVectors<1>(hn::ScalableTag<T>(), entries, done, out);
        done = SumVectors<1>(hn::CappedTag<T, 16 / sizeof(T)>(), entries, done, out);
      }
      for (; done < width_; ++done) out[done] = SumOne(entries, dense_ + done, width_);
    }
  }

 private:
  HWY_INLINE T SumOne(Range entries, const T* dense, int64_t stride) const {
    T sum = 0;
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      const auto column = static_cast<uint64_t>(columns_[entry]);
      if (HWY_UNLIKELY(column >= depth_)) continue;
      const T x = values_[entry];
      const T y = dense[column * stride];
      if constexpr (std::is_floating_point_v<T>) {
        sum += x * y;
      } else {
        sum +=
            T(x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real());
      }
    }
    return sum;
  }

  // Takes `kCount` vectors at a time from `first` on, and returns where they no longer fit.
  template <int kCount, typename D>
  HWY_INLINE int64_t SumVectors(D d, Range entries, int64_t first, T* out) const {
    constexpr int64_t kLanes = hn::MaxLanes(D());
    for (; first + kCount * kLanes <= width_; first += kCount * kLanes) {
      hn::Vec<D> sums[kCount];
      TILERUN_UNROLL
      for (int i = 0; i < kCount; ++i) sums[i] = hn::Zero(d);
      for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
        const auto column = static_cast<uint64_t>(columns_[entry]);
        if (HWY_UNLIKELY(column >= depth_)) continue;
        const auto value = hn::Set(d, values_[entry]);
        const T* row = dense_ + column * width_ + first;
        TILERUN_UNROLL
        for (int i = 0; i < kCount; ++i)
          sums[i] = hn::MulAdd(value, hn::LoadU(d, row + i * kLanes), sums[i]);
      }
      TILERUN_UNROLL
      for (int i = 0; i < kCount; ++i) hn::StoreU(sums[i], d, out + first + i * kLanes);
    }
    return first;
  }

  const T* values_;
  const Index* row_starts_;
  const Index* columns_;
  const T* dense_;
  T* result_;
  int64_t entry_count_;
  uint64_t depth_;
  int64_t width_;
};

template <typename T>
void MultiplyRowsOf(const ir::Op& op, Operands operands, std::byte* result, Range rows) {
  if (op.operand_shape(1).type == ElementType::kS32) {
    RowMultiplier<T, int32_t>(op, operands, result).Run(rows);
  } else {
    RowMultiplier<T, int64_t>(op, operands, result).Run(rows);
  }
}

}  // namespace

void MultiplyRows(const ir::Op& op, Operands operands, std::byte* result, Range rows) {
  switch (op.shape().type) {
    case ElementType::kF32:
      return MultiplyRowsOf<float>(op, operands, result, rows);
    case ElementType::kF64:
      return MultiplyRowsOf<double>(op, operands, result, rows);
    case ElementType::kC64:
      return MultiplyRowsOf<std::complex<float>>(op, operands, result, rows);
    default:
      return MultiplyRowsOf<std::complex<double>>(op, operands, result, rows);
  }
}

}  // namespace tilerun::library::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilerun::library {

HWY_EXPORT(MultiplyRows);

namespace {

// The operands are the values, the starts of the rows, the columns and the dense array.
bool IsSparseProduct(const ir::Op& op) {
  using enum ElementType;
  if (op.String(ir::Attr::kCallTargetName) != "cpu_csr_sparse_dense_ffi" ||
      op.operands.size() != 4 || op.results.size() != 1) {
    return false;
  }
  const Shape& result = op.shape();
  const Shape& values = op.operand_shape(0);
  const ElementType index = op.operand_shape(1).type;
  Shape dense = op.operand_shape(3);
  if (values.rank() != 1 || dense.rank() < 1 || dense.rank() > 2 || result.rank() < 1) return false;
  dense.dims[0] = result.dims[0];
  return (RealType(result.type) == kF32 || RealType(result.type) == kF64) &&
         (index == kS32 || index == kS64) && values.type == result.type && dense == result &&
         op.operand_shape(1).dims == Dims{result.dims[0] + 1} &&
         op.operand_shape(2) == values.WithType(index);
}

class SparseProduct final : public LibraryKernel {
 public:
  explicit SparseProduct(const ir::Op& op) : op_(op) {}

  absl::Status Run(const RunInfo&, Operands operands, Results results) const override {
    if (op_.shape().element_count() == 0) return absl::OkStatus();
    const int64_t rows = op_.shape().dims[0];
    const int64_t row_bytes = op_.shape().byte_size() / rows;
    const double entries_in_row =
        static_cast<double>(op_.operand_shape(0).dims[0]) / static_cast<double>(rows);
    ForEachRange(
        rows, (entries_in_row + 2) * (2 + static_cast<double>(row_bytes) / 16),
        [&](Range part) { HWY_DYNAMIC_DISPATCH(MultiplyRows)(op_, operands, results[0], part); });
    return absl::OkStatus();
  }

 private:
  const ir::Op& op_;
};

}  // namespace

std::unique_ptr<LibraryKernel> MakeSparseProduct(const ir::Op& op) {
  return IsSparseProduct(op) ? std::make_unique<SparseProduct>(op) : nullptr;
}

}  // namespace tilerun::library
#endif
