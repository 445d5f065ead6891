#include "targets/cpu/products/lanewise_block.h"

#include "targets/cpu/library/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/products/lanewise_block.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilerun::library::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using Tag = hn::CappedTag<T, kLanewiseVectorBytes / sizeof(T)>;
template <typename T>
constexpr int64_t kLanes = hn::MaxLanes(Tag<T>());

template <typename T, int kRows, bool kBroadcast>
void MultiplyRows(const LanewiseBlock<T> block, int64_t first_row) {
  const Tag<T> d;
  T* partial = block.partial_sums + first_row * block.start_count * kLanes<T>;
  for (int64_t s = 0; s < block.start_count; ++s, partial += kRows * kLanes<T>) {
    const int64_t start = block.starts[s];
    const T* lhs[kRows];
    hn::Vec<Tag<T>> sums[kRows];
    TILERUN_UNROLL for (int r = 0; r < kRows; ++r) {
      lhs[r] = block.lhs + block.lhs_rows[first_row + r] + start;
      sums[r] = hn::Zero(d);
    }
    for (int64_t k = 0; k < block.depth; ++k) {
      const T* rhs = block.rhs + block.rhs_depth[k];
      const auto right = kBroadcast ? hn::Set(d, *rhs) : hn::LoadU(d, rhs + start);
      TILERUN_UNROLL for (int r = 0; r < kRows; ++r) {
        sums[r] = hn::MulAdd(hn::LoadU(d, lhs[r] + block.lhs_depth[k]), right, sums[r]);
      }
    }
    TILERUN_UNROLL for (int r = 0; r < kRows; ++r) {
      T* rest = partial + r * kLanes<T>;
      hn::StoreU(block.is_first ? sums[r] : hn::Add(sums[r], hn::Load(d, rest)), d,
                 block.is_last ? block.out + block.out_rows[first_row + r] + start : rest);
    }
  }
}

template <typename T, bool kBroadcast>
void MultiplyAllRows(const LanewiseBlock<T>& block) {
  int64_t row = 0;
  for (; row + kLanewiseRows <= block.rows; row += kLanewiseRows) {
    MultiplyRows<T, kLanewiseRows, kBroadcast>(block, row);
  }
  if (row < block.rows) MultiplyRows<T, kLanewiseRows / 2, kBroadcast>(block, row);
}

template <typename T>
void MultiplyLanes(const LanewiseBlock<T>& block) {
  block.broadcast_rhs ? MultiplyAllRows<T, true>(block) : MultiplyAllRows<T, false>(block);
}

}  // namespace

LanewiseCode<float> FloatLanewiseCode() { return {kLanes<float>, MultiplyLanes<float>}; }
LanewiseCode<double> DoubleLanewiseCode() { return {kLanes<double>, MultiplyLanes<double>}; }

}  // namespace tilerun::library::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilerun::library {

HWY_EXPORT(FloatLanewiseCode);
HWY_EXPORT(DoubleLanewiseCode);

template <>
LanewiseCode<float> BestLanewiseCode() {
  return HWY_DYNAMIC_DISPATCH(FloatLanewiseCode)();
}

template <>
LanewiseCode<double> BestLanewiseCode() {
  return HWY_DYNAMIC_DISPATCH(DoubleLanewiseCode)();
}

}  // namespace tilerun::library
#endif
