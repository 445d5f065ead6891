// Householder's reflections, with LAPACK's conventions: each is I - tau v v^H, and v starts with 1.
// The types and the threads are as in matrix.h.
#pragma once

#include <cstdint>

#include "targets/cpu/library/dense/matrix.h"
#include "targets/cpu/library/dense/panels.h"

namespace tilerun::library {

// Finds the reflection whose adjoint leaves only a real first element of x[0..n). Returns its tau,
// and writes that element, followed by the rest of v.
template <typename T>
T MakeReflection(T* x, int64_t n);

// Factors `a` as Q R in place: R above, and the v of each of Q's reflections below the diagonal.
template <typename T>
void FactorQr(const Matrix<T>& a, T* taus);

// The first columns of such a Q. `packed` has a column for each tau.
template <typename T>
void ExpandQ(const Matrix<T>& packed, const T* taus, const Matrix<T>& q);

// Q, the product of some reflections, in blocks that each take three matrix products to apply.
template <typename T>
class Reflectors {
 public:
  // From the results of FactorQr.
  Reflectors(const Matrix<T>& packed, const T* taus);

  // Does what FactorQr does on the way.
  struct Factoring {};
  Reflectors(Factoring, const Matrix<T>& a, T* taus);

  // Replaces c with Q c, or Q^H c. The view may be a conjugated one.
  void Multiply(const Matrix<T>& c, bool adjoint = false) const;
  // The first columns of Q.
  void Expand(const Matrix<T>& q) const;

 private:
  Matrix<T> Vectors(int64_t block) const;
  Matrix<T> Mixer(int64_t block) const;
  void Apply(int64_t block, const Matrix<T>& c, bool adjoint) const;

  const ColumnBlocks blocks_;
  // A block is I - V M V^H. V has its ones and zeros.
  const ColumnMajor<T> vectors_;
  const ColumnMajor<T> mixers_;
};

}  // namespace tilerun::library
