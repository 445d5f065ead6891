// A task takes some patches and some features. For a few channels at a time it transforms both
// operands, and adds one matrix product for each of the 16 points. So all that it holds stays in
// the cache, whatever the sizes.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "base/scratch.h"
#include "targets/cpu/library/ranges.h"
#include "targets/cpu/machine.h"
#include "targets/cpu/products/gemm_block.h"
#include "targets/cpu/products/image_convolution.h"
#include "targets/cpu/products/winograd_block.h"

namespace tilerun::library {
namespace {

constexpr int64_t kPoints = 16;
constexpr int64_t kSide = 64;  // Of a block: its channels, and its features.
constexpr int64_t kLineFloats = 16;
constexpr int64_t kMostPatches = 96;
// One line more keeps the points out of each other's sets of the cache.
constexpr int64_t kFiltersStep = kSide * kSide + kLineFloats;

// Gives index * step.
template <int64_t kStep>
constexpr auto kMultiples = [] {
  std::array<int64_t, kMostPatches> table = {};
  for (int64_t i = 0; i < kMostPatches; ++i) table[i] = i * kStep;
  return table;
}();

int64_t PatchesAlong(const Slide& slide) { return CeilDiv(slide.outputs, 2); }

int64_t PatchCount(const ImageShapes& shapes) {
  return shapes.batch * PatchesAlong(shapes.height) * PatchesAlong(shapes.width);
}

class Winograd final : public ImageConvolution {
 public:
  Winograd(const ImageShapes& shapes, const GemmCode<float>& gemm)
      : shapes_(shapes), gemm_(gemm), feature_blocks_(CeilDiv(shapes.features, kSide)) {
    const int64_t strips = CeilDiv(PatchCount(shapes), kRegisterTileRows);
    const int64_t fitting = HostMachine().l2_bytes / (4 * kPoints * kSide * 4);
    const int64_t threads = ThreadCount();
    patch_blocks_ =
        CeilDiv(strips, std::clamp<int64_t>(fitting, 54, kMostPatches) / kRegisterTileRows);
    while (patch_blocks_ * feature_blocks_ % threads != 0 &&
           patch_blocks_ * feature_blocks_ < 6 * threads && 2 * patch_blocks_ < strips) {
      ++patch_blocks_;
    }
  }

  // The transforms mix a window's pixels before they meet their taps. A tap of zero, as a masked
  // filter has, would then no longer hide its pixel's roundings.
  bool Suits(const float* filters) const override {
    for (int64_t tap = 0; tap < 9; ++tap) {
      const float* const row = filters + tap * shapes_.channels * shapes_.features;
      if (2 * std::count(row, row + shapes_.features, 0.0F) >= shapes_.features) return false;
    }
    return true;
  }

  void Run(const float* input, const float* filters, Destination out) const override {
    ParallelFor(patch_blocks_ * feature_blocks_, [&](int64_t task) {
      const Task share = {
          input, filters,
          PartOf(PatchCount(shapes_), patch_blocks_, task / feature_blocks_, kRegisterTileRows),
          PartOf(shapes_.features, feature_blocks_, task % feature_blocks_, kSide)};
      const Scratch<float> sums(kPoints * share.point_step());
      Sum(share, sums.data());
      Finish(share, sums.data(), out);
    });
  }

 private:
  struct Task {
    const float* input;
    const float* filters;
    Range patches, features;

    int64_t point_step() const {
      return RoundUp(patches.size(), kRegisterTileRows) * kSide + kLineFloats;
    }
  };

  struct Pixel {
    int64_t image, y, x;
  };

  // The first of its output.
  Pixel PixelOf(int64_t patch) const {
    const int64_t across = PatchesAlong(shapes_.width);
    const int64_t down = PatchesAlong(shapes_.height);
    return {patch / across / down, patch / across % down * 2, patch % across * 2};
  }

  // The channels that a tap meets for a pixel of the output, or null in the padding.
  const float* InputAt(const float* input, Pixel pixel, int64_t i, int64_t j) const {
    const int64_t y = shapes_.height.InputOf(pixel.y, i);
    const int64_t x = shapes_.width.InputOf(pixel.x, j);
    if (!shapes_.height.Holds(y) || !shapes_.width.Holds(x)) return nullptr;
    return input + ((pixel.image * shapes_.height.inputs + y) * shapes_.width.inputs + x) *
                       shapes_.channels;
  }

  void TransformPatches(const Task& task, Range channels, float* to) const {
    static constexpr float kZeros[kSide] = {};
    for (int64_t patch = task.patches.begin; patch < task.patches.end; ++patch, to += kSide) {
      const Pixel pixel = PixelOf(patch);
      const float* pixels[kPoints];
      for (int64_t p = 0; p < kPoints; ++p) {
        const float* const at = InputAt(task.input, pixel, p / 4, p % 4);
        pixels[p] = at != nullptr ? at + channels.begin : kZeros;
      }
      code_.transform_patch(pixels, channels.size(), to, task.point_step());
    }
  }

  void Sum(const Task& task, float* sums) const {
    const int64_t width = gemm_.panel_columns;
    const int64_t tap_step = shapes_.channels * shapes_.features;
    const int64_t blocks = CeilDiv(shapes_.channels, kSide);
    const Scratch<float> patches(kPoints * task.point_step());
    const Scratch<float> filters(kPoints * kFiltersStep);
    const Scratch<uintptr_t> ahead(9 * kSide * kSide / kLineFloats);
    const auto filters_of = [&](int64_t c) {
      return task.filters + c * shapes_.features + task.features.begin;
    };
    std::vector<Panel<float>> panels;
    for (int64_t block = 0; block < blocks; ++block) {
      const Range channels = PartOf(shapes_.channels, blocks, block, kLineFloats);
      TransformPatches(task, channels, patches.data());
      for (int64_t c = 0; c < channels.size(); ++c) {
        code_.transform_filters(filters_of(channels.begin + c), tap_step, task.features.size(),
                                &filters[c * width], kFiltersStep, width, kSide * width);
      }
      int64_t lines = 0;
      for (int64_t c = channels.end; c < std::min(channels.end + kSide, shapes_.channels); ++c) {
        for (int64_t tap = 0; tap < 9; ++tap) {
          for (int64_t f = 0; f < task.features.size(); f += kLineFloats) {
            ahead[lines++] = std::bit_cast<uintptr_t>(filters_of(c) + tap * tap_step + f);
          }
        }
      }
      for (int64_t point = 0; point < kPoints; ++point) {
        panels.clear();
        for (int64_t f = 0; f < task.features.size(); f += width) {
          panels.push_back({f, std::min(width, task.features.size() - f),
                            &filters[point * kFiltersStep + f * kSide], width, true});
        }
        const Range own = PartOf(lines, kPoints, point);
        const int64_t first = point * task.point_step();
        gemm_.multiply({.rows = task.patches.size(),
                        .depth = channels.size(),
                        .lhs = {&patches[first], kMultiples<kSide>.data(), kMultiples<1>.data()},
                        .panels = panels,
                        .out = {sums + first, kMultiples<kSide>.data(), kMultiples<1>.data()},
                        .accumulate = block > 0,
                        .ahead = {&ahead[own.begin], &ahead[own.end]}});
      }
    }
  }

  // The transforms make a NaN of an infinity, and may overflow where the direct form does not.
  // `redone` has pixels, each with the place of its features in `lines`.
  void SumDirectly(const Task& task, std::span<const std::pair<Pixel, int64_t>> redone,
                   float* lines) const {
    const int64_t features = task.features.size();
    const int64_t width = gemm_.panel_columns;
    for (const auto& [pixel, place] : redone) std::fill_n(lines + place, features, 0.0F);
    for (int64_t tap = 0; tap < 9; ++tap) {
      std::vector<int64_t> from;
      std::vector<int64_t> to;
      for (const auto& [pixel, place] : redone) {
        const float* const input = InputAt(task.input, pixel, tap / 3, tap % 3);
        if (input == nullptr) continue;
        from.push_back(input - task.input);
        to.push_back(place);
      }
      const int64_t rows = std::ssize(from);
      if (rows == 0) continue;
      from.resize(RoundUp(rows, kRegisterTileRows), from.back());
      to.resize(from.size(), to.back());
      for (int64_t c = 0; c < shapes_.channels; c += kSide) {
        const float* const filters =
            task.filters + (tap * shapes_.channels + c) * shapes_.features + task.features.begin;
        std::vector<Panel<float>> panels;
        for (int64_t f = 0; f < features; f += width)
          panels.push_back({f, std::min(width, features - f), filters + f, shapes_.features, true});
        gemm_.multiply({.rows = rows,
                        .depth = std::min(kSide, shapes_.channels - c),
                        .lhs = {task.input + c, from.data(), kMultiples<1>.data()},
                        .panels = panels,
                        .out = {lines, to.data(), kMultiples<1>.data()},
                        .accumulate = true});
      }
    }
  }

  void Finish(const Task& task, const float* sums, Destination out) const {
    const int64_t features = task.features.size();
    const auto offset_of = [&](Pixel pixel) {
      return ((pixel.image * shapes_.height.outputs + pixel.y) * shapes_.width.outputs + pixel.x) *
                 shapes_.features +
             task.features.begin;
    };
    const Scratch<float> lines(4 * task.patches.size() * features);
    for (int64_t patch = task.patches.begin, count = 0; patch < task.patches.end; patch += count) {
      const Pixel first = PixelOf(patch);
      count = std::min(PatchesAlong(shapes_.width) - first.x / 2, task.patches.end - patch);
      const auto at = [&](int64_t y, int64_t x) { return &lines[(2 * count * y + x) * features]; };
      std::vector<std::pair<Pixel, int64_t>> redone;
      for (int64_t x = 0; x < 2 * count; x += 2) {
        float* const pixels[] = {at(0, x), at(0, x + 1), at(1, x), at(1, x + 1)};
        const float* const from = sums + (patch - task.patches.begin + x / 2) * kSide;
        if (code_.transform_sums(from, task.point_step(), features, pixels)) continue;
        for (int64_t p = 0; p < 4; ++p) {
          redone.push_back(
              {{first.image, first.y + p / 2, first.x + x + p % 2}, pixels[p] - lines.data()});
        }
      }
      if (!redone.empty()) SumDirectly(task, redone, lines.data());
      const int64_t length = std::min(2 * count, shapes_.width.outputs - first.x);
      const int64_t together = features == shapes_.features ? length : 1;
      for (int64_t y = 0; y < std::min<int64_t>(2, shapes_.height.outputs - first.y); ++y) {
        for (int64_t x = 0; x < length; x += together) {
          const int64_t offset = offset_of({first.image, first.y + y, first.x + x});
          if (out.epilogue != nullptr) {
            out.epilogue->take(reinterpret_cast<const std::byte*>(at(y, x)), offset,
                               together * features);
          } else {
            std::copy_n(at(y, x), together * features, reinterpret_cast<float*>(out.data) + offset);
          }
        }
      }
    }
  }

  const ImageShapes shapes_;
  const GemmCode<float> gemm_;
  const WinogradCode code_ = BestWinogradCode();
  const int64_t feature_blocks_;
  int64_t patch_blocks_ = 1;
};

// In multiply-adds for one channel and feature. The constants are the transforms' measured costs.
bool Pays(const ImageShapes& shapes) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double patches = real(PatchCount(shapes));
  const double transforms =
      70 / real(std::min(shapes.features, kSide)) + 70 / real(shapes.channels);
  const double winograd = patches * (1.15 * kPoints + transforms) + 100 * std::ceil(patches / 60);
  return 1.1 * winograd <
         9 * real(shapes.batch * shapes.height.outputs * shapes.width.outputs) + 50;
}

}  // namespace

std::unique_ptr<ImageConvolution> MakeWinograd(const ImageShapes& shapes, int64_t grain) {
  const auto is_plain = [](const Slide& slide) {
    return slide.taps == 3 && slide.stride == 1 && slide.dilation == 1;
  };
  const bool applies = is_plain(shapes.height) && is_plain(shapes.width) && shapes.groups == 1 &&
                       shapes.channels % kLineFloats == 0 && shapes.features % kLineFloats == 0 &&
                       (grain == 0 || shapes.features <= kSide || kSide % grain == 0);
  const std::optional<GemmCode<float>> gemm = BestGemmCode<float>(Arithmetic::kFloats);
  return applies && gemm && Pays(shapes) ? std::make_unique<Winograd>(shapes, *gemm) : nullptr;
}

}  // namespace tilerun::library
