#pragma once

#include "targets/cpu/library/dense/matrix.h"

namespace tilerun::library {

// Cuppen's divide and conquer for a symmetric tridiagonal matrix of float or double, on all
// threads. Leaves the eigenvalues in `diagonal`, in no order, and destroys `beside`. The columns of
// `vectors` are contiguous. LAPACK must be loaded. False if it does not converge.
template <typename T>
bool DiagonalizeTridiagonal(T* diagonal, T* beside, const Matrix<T>& vectors);

}  // namespace tilerun::library
