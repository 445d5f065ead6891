#include "targets/cpu/products/winograd_block.h"

#include <array>

#include "targets/cpu/library/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/products/winograd_block.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilerun::library::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using V = hn::Vec<Tag>;
constexpr int64_t kLanes = hn::MaxLanes(Tag());

// Each transform is one of these along the width, and again along the height.

HWY_INLINE std::array<V, 4> OfPixels(V a, V b, V c, V e) {
  return {hn::Sub(a, c), hn::Add(b, c), hn::Sub(c, b), hn::Sub(b, e)};
}

HWY_INLINE std::array<V, 4> OfTaps(V a, V b, V c) {
  const V half = hn::Set(Tag(), 0.5F);
  const V outer = hn::Mul(hn::Add(a, c), half);
  return {a, hn::MulAdd(b, half, outer), hn::NegMulAdd(b, half, outer), c};
}

HWY_INLINE std::array<V, 2> OfSums(V a, V b, V c, V e) {
  return {hn::Add(hn::Add(b, c), a), hn::Sub(hn::Sub(b, c), e)};
}

HWY_INLINE void StoreColumn(const std::array<V, 4>& column, float* to, int64_t point_step) {
  TILERUN_UNROLL for (int i = 0; i < 4; ++i) hn::Store(column[i], Tag(), to + 4 * i * point_step);
}

void TransformPatch(const float* const* pixels, int64_t channels, float* to, int64_t point_step) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    std::array<V, 4> rows[4];
    TILERUN_UNROLL for (int64_t i = 0; i < 4; ++i) {
      const float* const* row = pixels + 4 * i;
      rows[i] = OfPixels(hn::LoadU(Tag(), row[0] + c), hn::LoadU(Tag(), row[1] + c),
                         hn::LoadU(Tag(), row[2] + c), hn::LoadU(Tag(), row[3] + c));
    }
    TILERUN_UNROLL for (int j = 0; j < 4; ++j) {
      StoreColumn(OfPixels(rows[0][j], rows[1][j], rows[2][j], rows[3][j]), to + j * point_step + c,
                  point_step);
    }
  }
}

void TransformFilters(const float* filters, int64_t tap_step, int64_t features, float* to,
                      int64_t point_step, int64_t width, int64_t panel_step) {
  for (int64_t f = 0, place = 0; f < features; f += kLanes, place += kLanes) {
    if (place == width) {
      place = 0;
      to += panel_step;
    }
    std::array<V, 4> rows[3];
    TILERUN_UNROLL for (int64_t i = 0; i < 3; ++i) {
      const float* row = filters + 3 * i * tap_step + f;
      rows[i] = OfTaps(hn::LoadU(Tag(), row), hn::LoadU(Tag(), row + tap_step),
                       hn::LoadU(Tag(), row + 2 * tap_step));
    }
    TILERUN_UNROLL for (int j = 0; j < 4; ++j) {
      StoreColumn(OfTaps(rows[0][j], rows[1][j], rows[2][j]), to + j * point_step + place,
                  point_step);
    }
  }
}

bool TransformSums(const float* sums, int64_t point_step, int64_t features, float* const* pixels) {
  const Tag d;
  V zero_if_finite = hn::Zero(d);
  for (int64_t f = 0; f < features; f += kLanes) {
    std::array<V, 2> rows[4];
    TILERUN_UNROLL for (int64_t i = 0; i < 4; ++i) {
      const float* row = sums + 4 * i * point_step + f;
      rows[i] = OfSums(hn::Load(d, row), hn::Load(d, row + point_step),
                       hn::Load(d, row + 2 * point_step), hn::Load(d, row + 3 * point_step));
    }
    TILERUN_UNROLL for (int j = 0; j < 2; ++j) {
      const auto [upper, lower] = OfSums(rows[0][j], rows[1][j], rows[2][j], rows[3][j]);
      hn::StoreU(upper, d, pixels[j] + f);
      hn::StoreU(lower, d, pixels[2 + j] + f);
      zero_if_finite = hn::MulAdd(hn::Add(upper, lower), hn::Zero(d), zero_if_finite);
    }
  }
  return hn::AllFalse(d, hn::IsNaN(zero_if_finite));
}

}  // namespace

WinogradCode WinogradCodeHere() { return {TransformPatch, TransformFilters, TransformSums}; }

}  // namespace tilerun::library::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilerun::library {

HWY_EXPORT(WinogradCodeHere);

WinogradCode BestWinogradCode() { return HWY_DYNAMIC_DISPATCH(WinogradCodeHere)(); }

}  // namespace tilerun::library
#endif
