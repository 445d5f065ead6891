// The ways to compute a real contraction that has no empty axis.
#pragma once

#include <cstdint>
#include <memory>

#include "targets/cpu/products/contraction.h"

namespace tilerun::library {

// Tasks share out the elements of the result. How they do so depends on the size of the pool, but
// never changes the order in which one element's terms are added.
class Multiplier {
 public:
  virtual ~Multiplier() = default;

  // An estimate for one thread, to choose between multipliers. It follows from the shapes alone.
  virtual double cycles() const = 0;

  // Whether a destination may be an epilogue, of the spec's grain.
  virtual bool CanFinish() const = 0;

  // Call once, before the methods below. Returns the number of tasks that suits `threads`.
  virtual int64_t Split(int64_t threads) = 0;

  // Stores the sums over a range of depth points for one task's elements.
  virtual void RunTask(int64_t task, Range depth, Source lhs, Source rhs,
                       Destination out) const = 0;
};

// Matrix products in register tiles, with vectors along the columns. Takes any contraction.
std::unique_ptr<Multiplier> MakeGemm(const ContractionSpec& spec);

// Vectors along a batch or row axis, for products too thin to fill a register tile: depthwise
// convolutions and filters of one channel. Null unless all are floats of one type, and such an axis
// is contiguous and fills a vector.
std::unique_ptr<Multiplier> MakeLanewise(const ContractionSpec& spec);

}  // namespace tilerun::library
