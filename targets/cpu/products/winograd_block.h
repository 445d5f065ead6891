// The vector code of Winograd's F(2 x 2, 3 x 3). A patch is 4 x 4 pixels of the input, and gives 2
// x 2 of the output. Each transform has 16 points, which lie `point_step` floats apart. All counts
// of channels and features are multiples of `lanes`.
#pragma once

#include <cstdint>

namespace tilerun::library {

struct WinogradCode {
  // `pixels` are the patch's, row by row.
  void (*transform_patch)(const float* const* pixels, int64_t channels, float* to,
                          int64_t point_step);
  // Of one channel. The nine taps are `tap_step` apart. Writes panels of `width` features, which
  // are `panel_step` apart.
  void (*transform_filters)(const float* filters, int64_t tap_step, int64_t features, float* to,
                            int64_t point_step, int64_t width, int64_t panel_step);
  // Writes four pixels, row by row. Returns whether they are all finite.
  bool (*transform_sums)(const float* sums, int64_t point_step, int64_t features,
                         float* const* pixels);
};

WinogradCode BestWinogradCode();

}  // namespace tilerun::library
