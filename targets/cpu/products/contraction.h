// Sums of products over strided arrays: the one engine behind dots and convolutions.
#pragma once

#include <cstddef>
#include <memory>

#include "base/element_type.h"
#include "targets/cpu/library/axes.h"
#include "targets/cpu/products/operands.h"

namespace tilerun::library {

struct ContractionSpec {
  // Of the sums. For f32, an operand may be of any type that f32 holds exactly, and for s32 any
  // integer of 8 to 32 bits. For f64, c64 and c128, both have that type.
  ElementType type = ElementType::kF32;
  ContractionAxes axes;  // No stride is negative.
  Storage lhs = {type};
  Storage rhs = {type};
  // An epilogue is given whole multiples of so many elements. 0 if there is none.
  int64_t grain = 0;

  ContractionSpec Swapped() const { return {type, axes.Swapped(), rhs, lhs, grain}; }
};

// The most neighbours of the result that an epilogue can take at once, while they are in the cache.
// Its grain must divide that.
int64_t ResultRun(const ContractionAxes& axes);

class Contraction {
 public:
  static std::unique_ptr<Contraction> Plan(const ContractionSpec& spec);

  virtual ~Contraction() = default;

  // Gives only the elements of the result that the axes reach. Several threads may call at once.
  virtual void Run(Source lhs, Source rhs, Destination out) const = 0;
};

}  // namespace tilerun::library
