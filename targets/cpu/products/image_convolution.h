// Convolutions of f32 images with their channels last, which have kernels that pad as they read.
#pragma once

#include <cstdint>
#include <memory>

#include "targets/cpu/products/operands.h"

namespace tilerun::library {

// Along the height or the width.
struct Slide {
  int64_t inputs = 1, outputs = 1, taps = 1;
  int64_t stride = 1, dilation = 1, padding = 0;

  // Which may lie in the padding.
  int64_t InputOf(int64_t output, int64_t tap) const {
    return output * stride + tap * dilation - padding;
  }
  bool Holds(int64_t input) const { return input >= 0 && input < inputs; }
};

// The input is [batch, height, width, channels], and so is the output. The filters are [height,
// width, channels / groups, features].
struct ImageShapes {
  int64_t batch, channels, features, groups;
  Slide height, width;
};

class ImageConvolution {
 public:
  virtual ~ImageConvolution() = default;

  // Whether it is as accurate as the direct form with these filters.
  virtual bool Suits(const float* /*filters*/) const { return true; }

  // Several threads may call at once.
  virtual void Run(const float* input, const float* filters, Destination out) const = 0;
};

// For groups too thin for matrix products, with vectors across them. Null unless each has as many
// features as channels, and a vector holds whole groups. An epilogue gets whole pixels.
std::unique_ptr<ImageConvolution> MakeThinGroups(const ImageShapes& shapes);

// Winograd's F(2 x 2, 3 x 3), which needs 16 multiplications for 36. Null unless it applies and
// pays, and `grain` is 0 or suits it.
std::unique_ptr<ImageConvolution> MakeWinograd(const ImageShapes& shapes, int64_t grain);

}  // namespace tilerun::library
