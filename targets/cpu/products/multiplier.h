// The ways to compute a real contraction that has no empty axis. T is float or double.
#pragma once

#include <cstdint>
#include <memory>

#include "targets/cpu/library/axes.h"

namespace tilerun::library {

// Tasks share out the elements of the result. How they do so depends on the size of the pool, but
// never changes the order in which one element's terms are added.
template <typename T>
class Multiplier {
 public:
  virtual ~Multiplier() = default;

  // An estimate for one thread, to choose between multipliers. It follows from the shapes alone.
  virtual double cycles() const = 0;

  // Call once, before the methods below. Returns the number of tasks that suits `threads`.
  virtual int64_t Split(int64_t threads) = 0;

  // Stores the sums over a range of depth points for one task's elements.
  virtual void RunTask(int64_t task, Range depth, const T* lhs, const T* rhs, T* out) const = 0;
};

// Matrix products in register tiles, with vectors along the columns. Takes any contraction.
template <typename T>
std::unique_ptr<Multiplier<T>> MakeGemm(const ContractionAxes& axes);

// Vectors along a batch or row axis, for products too thin to fill a register tile: depthwise
// convolutions and filters of one channel. Null unless such an axis is contiguous and fills a
// vector.
template <typename T>
std::unique_ptr<Multiplier<T>> MakeLanewise(const ContractionAxes& axes);

}  // namespace tilerun::library
