// Sums of products over strided arrays: the one engine behind dots and convolutions.
#pragma once

#include <cstddef>
#include <memory>

#include "base/element_type.h"
#include "targets/cpu/library/axes.h"

namespace tilerun::library {

class Contraction {
 public:
  // `type` is f32, f64, c64 or c128. No stride is negative.
  static std::unique_ptr<Contraction> Plan(ElementType type, const ContractionAxes& axes);

  virtual ~Contraction() = default;

  // Writes only the elements of `out` that the axes reach. Several threads may call at once.
  virtual void Run(const std::byte* lhs, const std::byte* rhs, std::byte* out) const = 0;
};

}  // namespace tilerun::library
