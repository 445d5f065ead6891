// Triangular factors and solves, in place. The types and the threads are as in matrix.h.
#pragma once

#include <cstdint>

#include "targets/cpu/library/dense/matrix.h"

namespace tilerun::library {

// Reads the lower triangle, and leaves rubbish in the other. False unless positive definite.
template <typename T>
bool FactorCholesky(const Matrix<T>& a);

// With partial pivoting: step i swaps in row pivots[i]. The rows of `a` are contiguous.
template <typename T>
void FactorLu(const Matrix<T>& a, int32_t* pivots);

struct Triangle {
  bool is_lower = true;
  bool has_unit_diagonal = false;
};

// Replaces b with the x for which a x = b.
template <typename T>
void SolveTriangle(const Matrix<T>& a, Triangle triangle, const Matrix<T>& b);

}  // namespace tilerun::library
