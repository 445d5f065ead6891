// Depthwise convolutions, and those with a few channels in each group.
#include <algorithm>
#include <span>

#include "base/scratch.h"
#include "targets/cpu/library/ranges.h"
#include "targets/cpu/library/simd.h"
#include "targets/cpu/machine.h"
#include "targets/cpu/products/image_convolution.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/products/thin_groups.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilerun::library::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
constexpr int64_t kLanes = hn::MaxLanes(Tag());
constexpr int64_t kMostInGroup = 8;

// One tap of the filters, and what it meets for the first of some pixels.
struct Tap {
  const float* input;
  const float* filters;
};

// The input that the next line of the output adds. Memory is quicker in its own order than in that
// of the taps.
struct Ahead {
  const float* next;
  int64_t per_vector;  // Of the output, in floats.
};

// The lanes that one group's channels may span. Moves within 16 bytes are up to twice as quick.
enum class Reach : uint8_t { kOneLane, kFourLanes, kVector };

// Gives each lane the value of the one that `sources` names for it.
template <Reach kReach>
HWY_INLINE hn::Vec<Tag> Spread(hn::Vec<Tag> values, hn::Vec<hn::RebindToSigned<Tag>> sources) {
  const Tag d;
  const hn::RebindToSigned<Tag> di;
  if constexpr (kReach == Reach::kOneLane) {
    return values;
  } else if constexpr (kReach == Reach::kFourLanes) {
    return hn::BitCast(d, hn::TableLookupBytes(hn::BitCast(di, values), sources));
  } else {
    return hn::TableLookupLanes(values, hn::IndicesFromVec(d, sources));
  }
}

// `kPixels` neighbours in a line of the output, for which the same taps lie inside the image.
template <int kPixels, Reach kReach>
HWY_NOINLINE void MultiplyPixels(const ImageShapes& shapes, std::span<const Tap> taps,
                                 int64_t offset, float* out, Ahead& ahead) {
  const Tag d;
  const hn::RebindToSigned<Tag> di;
  const int64_t channels = shapes.channels;
  const int64_t step = shapes.width.stride * channels;
  const auto group = static_cast<int32_t>(channels / shapes.groups);
  auto group_starts = hn::And(hn::Iota(di, 0), hn::Set(di, -group));
  constexpr int32_t kOneLaneOn = kReach == Reach::kFourLanes ? 0x04040404 : 1;
  if constexpr (kReach == Reach::kFourLanes) {  // These are named by their bytes.
    group_starts = hn::Add(hn::Mul(hn::And(group_starts, hn::Set(di, 3)), hn::Set(di, kOneLaneOn)),
                           hn::Set(di, 0x03020100));
  }
  for (int64_t next = 0; next < channels; next += kLanes) {
    const int64_t c = std::min(next, channels - kLanes);  // The last may overlap the one before.
    hn::Vec<Tag> sums[kPixels];
    TILERUN_UNROLL for (auto& sum : sums) sum = hn::Zero(d);
    for (const float* end = ahead.next + kPixels * ahead.per_vector; ahead.next < end;
         ahead.next += 16) {
      __builtin_prefetch(ahead.next, 0, 2);
    }
    for (const auto [input, filters] : taps) {
      const float* const first = input + offset + c;
      hn::Vec<Tag> pixels[kPixels];
      TILERUN_UNROLL for (int p = 0; p < kPixels; ++p) pixels[p] = hn::LoadU(d, first + p * step);
      for (int32_t j = 0; j < (kReach == Reach::kOneLane ? 1 : group); ++j) {
        const auto weights = hn::LoadU(d, filters + j * channels + c);
        const auto jth = hn::Add(group_starts, hn::Set(di, j * kOneLaneOn));
        TILERUN_UNROLL for (int p = 0; p < kPixels; ++p) {
          sums[p] = hn::MulAdd(Spread<kReach>(pixels[p], jth), weights, sums[p]);
        }
      }
    }
    TILERUN_UNROLL for (int p = 0; p < kPixels; ++p) hn::StoreU(sums[p], d, out + p * channels + c);
  }
}

template <Reach kReach>
void MultiplyLine(const ImageShapes& shapes, const float* image, const float* filters, int64_t y,
                  Tap* taps, float* out) {
  // Groups keep their inputs in registers too, of which AVX2 has 16.
  constexpr int kWide = kReach == Reach::kOneLane || kLanes > 8 ? 7 : 6;
  const auto& [height, width] = std::pair(shapes.height, shapes.width);
  const int64_t channels = shapes.channels;
  const int64_t tap_size = channels / shapes.groups * channels;
  // The pixels up to here have their last tap inside the image.
  const int64_t inner_end =
      std::min(FloorDiv(width.inputs - 1 - width.InputOf(0, width.taps - 1), width.stride) + 1,
               width.outputs);
  const int64_t image_size = height.inputs * width.inputs * channels;
  Ahead ahead = {image + (height.InputOf(y, height.taps - 1) + 1) * width.inputs * channels,
                 shapes.batch * image_size * 4 > HostMachine().l2_bytes
                     ? height.stride * width.stride * kLanes
                     : 0};
  for (int64_t x = 0; x < width.outputs;) {
    size_t count = 0;
    for (int64_t i = 0; i < height.taps; ++i) {
      for (int64_t j = 0; j < width.taps && height.Holds(height.InputOf(y, i)); ++j) {
        if (!width.Holds(width.InputOf(x, j))) continue;
        taps[count++] = {
            image + (height.InputOf(y, i) * width.inputs + width.InputOf(x, j)) * channels,
            filters + (i * width.taps + j) * tap_size};
      }
    }
    const int64_t first = x;
    const int64_t end = width.InputOf(x, 0) >= 0 ? std::max(inner_end, x + 1) : x + 1;
    while (x < end) {
      // A last few pixels are quicker with some before them, which are then computed twice.
      const int64_t pixels = end - first >= kWide && end - x > 4 ? kWide
                             : end - first >= 4 && end - x > 1   ? 4
                                                                 : 1;
      x = std::min(x, end - pixels);
      (pixels == kWide ? MultiplyPixels<kWide, kReach>
       : pixels == 4   ? MultiplyPixels<4, kReach>
                       : MultiplyPixels<1, kReach>)(shapes, {taps, count},
                                                  (x - first) * width.stride * channels,
                                                  out + x * channels, ahead);
      x += pixels;
    }
  }
}

class ThinGroups final : public ImageConvolution {
 public:
  explicit ThinGroups(const ImageShapes& shapes) : shapes_(shapes) {}

  void Run(const float* input, const float* filters, Destination out) const override {
    const int64_t lines = shapes_.height.outputs;
    const int64_t line_size = shapes_.width.outputs * shapes_.channels;
    const int64_t image_size = shapes_.height.inputs * shapes_.width.inputs * shapes_.channels;
    const int64_t tap_count = shapes_.height.taps * shapes_.width.taps;
    const int64_t group = shapes_.channels / shapes_.groups;
    const auto multiply = group == 1   ? MultiplyLine<Reach::kOneLane>
                          : group <= 4 ? MultiplyLine<Reach::kFourLanes>
                                       : MultiplyLine<Reach::kVector>;
    const auto cycles = static_cast<double>(line_size * (tap_count * group + 4)) / kLanes;
    ForEachRange(shapes_.batch * lines, cycles, [&](Range range) {
      const Scratch<Tap> taps(tap_count);
      const Scratch<float> sums(out.memory() == nullptr ? line_size : 0);
      for (int64_t i = range.begin; i < range.end; ++i) {
        float* const to = out.memory() == nullptr
                              ? sums.data()
                              : reinterpret_cast<float*>(out.memory()) + i * line_size;
        multiply(shapes_, input + i / lines * image_size, filters, i % lines, taps.data(), to);
        if (out.epilogue != nullptr) {
          out.epilogue->take(reinterpret_cast<const std::byte*>(to), i * line_size, line_size);
        }
      }
    });
  }

 private:
  const ImageShapes shapes_;
};

}  // namespace

std::unique_ptr<ImageConvolution> ThinGroupsFor(const ImageShapes& shapes) {
  const int64_t group = shapes.channels / shapes.groups;
  const bool suits = shapes.features == shapes.channels && shapes.channels >= kLanes &&
                     shapes.groups > 1 && group <= kMostInGroup && kLanes % group == 0 &&
                     (group < kLanes || kLanes == 1);
  return suits ? std::make_unique<ThinGroups>(shapes) : nullptr;
}

}  // namespace tilerun::library::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilerun::library {

HWY_EXPORT(ThinGroupsFor);

std::unique_ptr<ImageConvolution> MakeThinGroups(const ImageShapes& shapes) {
  return HWY_DYNAMIC_DISPATCH(ThinGroupsFor)(shapes);
}

}  // namespace tilerun::library
#endif
