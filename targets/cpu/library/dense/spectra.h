// Eigenvalues and singular values of large matrices. Threads share all but the SVD of a
// bidiagonal matrix. LAPACK must be loaded.
//
// The types are as in matrix.h. Both functions return false if that does not converge.
#pragma once

#include "targets/cpu/library/dense/matrix.h"

namespace tilerun::library {

// Whether the functions below can take `a`: it is finite, and far from the ends of the range. Of a
// Hermitian matrix, only the lower triangle is read.
template <typename T>
bool IsWellScaled(const Matrix<T>& a, bool is_hermitian);

// Of the Hermitian matrix with the lower triangle of `a`, in ascending order.
template <typename T>
bool FindEigenpairs(const Matrix<T>& a, RealOf<T>* values, const Matrix<T>& vectors);

// a = u diag(values) v^T, in descending order. `a` is no wider than tall, v is square, and u has as
// many columns as v or as many as rows. Both have no columns if they are not wanted.
template <typename T>
bool FindSingularValues(const Matrix<T>& a, RealOf<T>* values, const Matrix<T>& u,
                        const Matrix<T>& v);

}  // namespace tilerun::library
