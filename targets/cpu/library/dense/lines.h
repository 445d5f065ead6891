// The vector code of the factorisations, on lines of `n` neighbouring elements.
#pragma once

#include <cstdint>

namespace tilerun::library {

template <typename T>
struct Lines {
  const T* first;
  int64_t step;  // From one line to the next.
  int64_t count;
  bool is_conjugated = false;
};

template <typename T>
struct LineCode {
  // y -= the sum of factors[k] * x[k]. From 8 elements on, the bits of each do not depend on n.
  void (*subtract)(T* y, int64_t n, Lines<T> x, const T* factors);
  // sums[k * step] -= the sum of x[k][i] * y[i].
  void (*subtract_dots)(T* sums, int64_t step, Lines<T> x, const T* y, int64_t n);
  // The line at y + k * step loses factors[k] * x, for each k below `count`.
  void (*subtract_multiples)(T* y, int64_t step, int64_t count, const T* factors, const T* x,
                             int64_t n);
  void (*scale)(T* y, int64_t n, T factor);
  void (*swap)(T* x, T* y, int64_t n);
  // The first with the greatest Magnitude. If some are NaN, it is any below n.
  int64_t (*find_largest)(const T* x, int64_t n);
  // to[i * to_step + k] = x[k][i], without conjugation.
  void (*transpose)(Lines<T> x, int64_t n, T* to, int64_t to_step);
};

template <typename T>
const LineCode<T>& BestLineCode();

}  // namespace tilerun::library
