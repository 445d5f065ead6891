// Views of matrices, and the two operations that the factorisations in this folder are made of.
//
// T is float, double or a std::complex of those. Any thread may call. It should flush subnormals,
// as the pool does: large operations use that, and give the same bits for any number of threads.
#pragma once

#include <complex>
#include <cstdint>
#include <type_traits>

#include "base/arithmetic.h"
#include "base/scratch.h"
#include "targets/cpu/library/ranges.h"
#include "targets/cpu/library/scalars.h"

// NOLINTBEGIN(bugprone-macro-parentheses): `each` names a macro.
#define TILERUN_FOR_EACH_DENSE_TYPE(each) \
  each(float) each(double) each(std::complex<float>) each(std::complex<double>)
// NOLINTEND(bugprone-macro-parentheses)

namespace tilerun::library {

// It owns nothing. One of the steps is 1.
template <typename T>
struct Matrix {
  // Dense and row-major. A view of constant elements must only be read.
  static Matrix Of(const T* data, int64_t rows, int64_t columns) {
    return {const_cast<T*>(data), rows, columns, columns, 1};
  }

  // As it is stored.
  T& operator()(int64_t i, int64_t j) const { return data[i * row_step + j * column_step]; }
  T ValueAt(int64_t i, int64_t j) const {
    return is_conjugated ? Conjugate((*this)(i, j)) : (*this)(i, j);
  }

  Matrix Part(Range i, Range j) const {
    return {data + i.begin * row_step + j.begin * column_step,
            i.size(),
            j.size(),
            row_step,
            column_step,
            is_conjugated};
  }
  Matrix Rows(Range i) const { return Part(i, {0, columns}); }
  Matrix Columns(Range j) const { return Part({0, rows}, j); }
  Matrix Column(int64_t j) const { return Columns({j, j + 1}); }
  Matrix From(int64_t i, int64_t j) const { return Part({i, rows}, {j, columns}); }
  Matrix Transposed() const { return {data, columns, rows, column_step, row_step, is_conjugated}; }
  Matrix Conjugated() const { return {data, rows, columns, row_step, column_step, !is_conjugated}; }
  Matrix Adjoint() const { return Transposed().Conjugated(); }

  T* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_step = 0;
  int64_t column_step = 1;
  bool is_conjugated = false;  // Only of a view that is read.
};

// Uninitialised. The elements of a column are neighbours, and columns do not share cache sets.
template <typename T>
class ColumnMajor : public Matrix<T> {
 public:
  ColumnMajor(int64_t row_count, int64_t column_count)
      : Matrix<T>{nullptr, row_count, column_count, 1, StepFor(row_count)},
        memory_(this->column_step * column_count) {
    this->data = memory_.data();
  }

 private:
  static int64_t StepFor(int64_t row_count) {
    constexpr int64_t kLine = 64 / sizeof(T);
    return row_count < kLine ? row_count : (CeilDiv(row_count, kLine) | 1) * kLine;
  }

  Scratch<T> memory_;
};

// The two do not overlap.
template <typename T>
void Copy(const Matrix<T>& from, const Matrix<T>& to);

// Zeros, with `diagonal` on the diagonal.
template <typename T>
void Fill(const Matrix<T>& matrix, std::type_identity_t<T> diagonal = 0);

// c -= a b, where c overlaps neither.
template <typename T>
void SubtractProduct(const Matrix<T>& c, const Matrix<T>& a, const Matrix<T>& b);

// Calls task(0) to task(count - 1), on this thread alone unless `in_parallel`.
inline void ForEachTask(int64_t count, bool in_parallel, absl::FunctionRef<void(int64_t)> task) {
  if (in_parallel && count > 1) return ParallelFor(count, task);
  for (int64_t i = 0; i < count; ++i) task(i);
}

// As ForEachRange, but small work costs nothing more than the call.
template <typename Body>
void ShareRange(int64_t count, double cycles_each, const Body& body) {
  constexpr double kLeastSharedCycles = 20'000;
  if (static_cast<double>(count) * cycles_each < kLeastSharedCycles) return body(Range{0, count});
  ForEachRange(count, cycles_each, body);
}

// About how long so many multiply-adds take in a large product.
template <typename T>
double ProductCycles(int64_t rows, int64_t depth, int64_t columns) {
  return static_cast<double>(rows * depth) * static_cast<double>(columns) * sizeof(T) *
         (kIsComplex<T> ? 2 : 1) / 64;
}

}  // namespace tilerun::library
