#include "targets/cpu/library/dense/spectra.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "targets/cpu/library/dense/lines.h"
#include "targets/cpu/library/dense/reflectors.h"
#include "targets/cpu/library/dense/tridiagonal.h"
#include "targets/cpu/library/lapack.h"

namespace tilerun::library {
namespace {

// Changes to a matrix, left times the adjoint of right, that wait until they are enough for a
// matrix product.
template <typename T>
class Changes {
 public:
  explicit Changes(const Matrix<T>& a)
      : left_(a.rows, kMost), right_(a.columns, kMost), weights_(kMost, 1) {}

  bool is_full() const { return count_ == kMost; }
  void Clear() { count_ = 0; }
  // From a row on.
  Matrix<T> Left(int64_t row) const { return left_.Part({row, left_.rows}, {0, count_}); }
  Matrix<T> Right(int64_t row) const { return right_.Part({row, right_.rows}, {0, count_}); }

  // Of the last rows and columns of the matrix.
  void Add(const Matrix<T>& left, const Matrix<T>& right) {
    std::copy_n(left.data, left.rows, &left_(0, count_) + left_.rows - left.rows);
    std::copy_n(right.data, right.rows, &right_(0, count_) + right_.rows - right.rows);
    ++count_;
  }

  // y += outer inner^H x, where those are Left and Right in either order.
  void AddProduct(const Matrix<T>& y, const Matrix<T>& outer, const Matrix<T>& inner,
                  const Matrix<T>& x) const {
    const Matrix<T> weights = weights_.Rows({0, count_});
    Fill(weights);
    SubtractProduct(weights, inner.Adjoint(), x);
    SubtractProduct(y, outer, weights);
  }

 private:
  static constexpr int64_t kMost = 48;

  const ColumnMajor<T> left_, right_, weights_;
  int64_t count_ = 0;
};

// Makes `x` the v of its reflection. Returns the element that is left of it.
template <typename T>
RealOf<T> TurnIntoReflection(const Matrix<T>& x, T& tau) {
  tau = MakeReflection(x.data, x.rows);
  return std::real(std::exchange(x(0, 0), 1));
}

// y = -a x, from the lower triangle of a Hermitian matrix whose columns are contiguous. Each few
// columns are read from memory once, for themselves and for their mirror image.
template <typename T>
void NegatedHermitianProduct(const Matrix<T>& a, const Matrix<T>& x, const Matrix<T>& y) {
  constexpr int64_t kAtOnce = 4;
  constexpr int64_t kLeastPartBytes = 128 << 10;
  const int64_t n = a.rows;
  const auto parts = static_cast<int64_t>(
      std::bit_floor(std::clamp<uint64_t>(n * n / 2 * sizeof(T) / kLeastPartBytes, 1, 32)));
  const auto first_column = [&](int64_t part) {  // Parts have equal areas.
    const double share = 1 - std::sqrt(1 - static_cast<double>(part) / static_cast<double>(parts));
    return static_cast<int64_t>(share * static_cast<double>(n));
  };
  const LineCode<T>& code = BestLineCode<T>();
  const ColumnMajor<T> sums(n, parts);
  ForEachTask(parts, /*in_parallel=*/true, [&](int64_t part) {
    T* const sum = &sums(0, part);
    std::fill(sum + first_column(part), sum + n, T{0});
    for (int64_t j = first_column(part), last = first_column(part + 1); j < last; j += kAtOnce) {
      const int64_t end = std::min(j + kAtOnce, last);
      for (int64_t k = j; k < end; ++k) {
        sum[k] -= std::real(a(k, k)) * x.data[k];
        for (int64_t i = k + 1; i < end; ++i) {
          sum[i] -= Times(a(i, k), x.data[k]);
          sum[k] -= Times(Conjugate(a(i, k)), x.data[i]);
        }
      }
      const T* below = &a(0, j) + end;
      code.subtract_dots(sum + j, 1, {below, a.column_step, end - j, true}, x.data + end, n - end);
      code.subtract(sum + end, n - end, {below, a.column_step, end - j}, x.data + j);
    }
  });
  std::copy_n(sums.data, n, y.data);
  const T add = -1;
  for (int64_t part = 1; part < parts; ++part) {
    const int64_t first = first_column(part);
    code.subtract(y.data + first, n - first, {&sums(first, part), 0, 1}, &add);
  }
}

// Leaves the reflections below the diagonal.
template <typename T>
void Tridiagonalize(const Matrix<T>& a, RealOf<T>* diagonal, RealOf<T>* beside, T* taus) {
  const int64_t n = a.rows;
  const LineCode<T>& code = BestLineCode<T>();
  const ColumnMajor<T> memory(n, 1);
  Changes<T> changes(a);
  for (int64_t i = 0; i < n; ++i) {
    if (changes.is_full()) {
      constexpr int64_t kWidth = 64;
      ForEachTask(CeilDiv(n - i, kWidth), /*in_parallel=*/n - i > 2 * kWidth, [&](int64_t block) {
        const Range own = {i + block * kWidth, std::min(i + (block + 1) * kWidth, n)};
        SubtractProduct(a.Part({own.begin, n}, own), changes.Left(own.begin),
                        changes.Right(0).Rows(own).Adjoint());
      });
      changes.Clear();
    }
    SubtractProduct(a.From(i, i).Column(0), changes.Left(i), changes.Right(i).Adjoint().Column(0));
    diagonal[i] = std::real(a(i, i));
    if (i + 1 == n) break;
    const Matrix<T> v = a.From(i + 1, i).Column(0);
    beside[i] = TurnIntoReflection(v, taus[i]);

    // Reflecting both sides takes v w^H + w v^H away.
    const Matrix<T> w = memory.Rows({0, v.rows});
    NegatedHermitianProduct(a.From(i + 1, i + 1), v, w);
    changes.AddProduct(w, changes.Left(i + 1), changes.Right(i + 1), v);
    code.scale(w.data, w.rows, -taus[i]);
    T overlap = 0;
    code.subtract_dots(&overlap, 1, {w.data, 0, 1, true}, v.data, v.rows);
    overlap *= -taus[i] / RealOf<T>{2};
    code.subtract(w.data, w.rows, {v.data, 0, 1}, &overlap);
    changes.Add(v, w);
    changes.Add(w, v);
  }
}

// Leaves the reflections of the left below the diagonal, and those of the right in `right`.
template <typename T>
void Bidiagonalize(const Matrix<T>& a, RealOf<T>* diagonal, RealOf<T>* above, T* left_taus,
                   const Matrix<T>& right, T* right_taus) {
  const LineCode<T>& code = BestLineCode<T>();
  const ColumnMajor<T> memory(a.rows, 1);
  Changes<T> changes(a);
  for (int64_t i = 0; i < a.columns; ++i) {
    if (changes.is_full()) {
      SubtractProduct(a.From(i, i), changes.Left(i), changes.Right(i).Adjoint());
      changes.Clear();
    }
    const Matrix<T> u = a.From(i, i).Column(0);
    SubtractProduct(u, changes.Left(i), changes.Right(i).Adjoint().Column(0));
    diagonal[i] = TurnIntoReflection(u, left_taus[i]);
    if (i + 1 == a.columns) break;
    const Matrix<T> y = memory.Rows({i + 1, a.columns});
    Fill(y);
    SubtractProduct(y, a.From(i, i + 1).Adjoint(), u);
    changes.AddProduct(y, changes.Right(i + 1), changes.Left(i), u);
    code.scale(y.data, y.rows, -left_taus[i]);
    changes.Add(u, y);

    const Matrix<T> v = right.From(i, i).Column(0);
    for (int64_t j = 0; j < v.rows; ++j) v(j, 0) = Conjugate(a(i, i + 1 + j));
    SubtractProduct(v, changes.Right(i + 1), changes.Left(i).Adjoint().Column(0));
    above[i] = TurnIntoReflection(v, right_taus[i]);
    const Matrix<T> x = memory.From(i + 1, 0);
    Fill(x);
    SubtractProduct(x, a.From(i + 1, i + 1), v);
    changes.AddProduct(x, changes.Left(i + 1), changes.Right(i + 1), v);
    code.scale(x.data, x.rows, -right_taus[i]);
    changes.Add(x, v);
  }
}

template <typename T>
void CopyReal(const Matrix<RealOf<T>>& from, const Matrix<T>& to) {
  if constexpr (kIsComplex<T>) {
    ShareRange(to.rows, 2 * static_cast<double>(to.columns), [&](Range rows) {
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        for (int64_t j = 0; j < to.columns; ++j) to(i, j) = from(i, j);
      }
    });
  } else {
    Copy(from, to);
  }
}

int AsInt(int64_t size) { return static_cast<int>(size); }

}  // namespace

template <typename T>
bool IsWellScaled(const Matrix<T>& a, bool is_hermitian) {
  using Limits = std::numeric_limits<RealOf<T>>;
  RealOf<T> squares = 0;
  const bool by_rows = a.column_step == 1;
  const Matrix<T> lines = by_rows ? a : a.Transposed();
  for (int64_t i = 0; i < lines.rows; ++i) {
    const T* first = &lines(i, is_hermitian && !by_rows ? i : 0);
    const T* end = &lines(i, 0) + (is_hermitian && by_rows ? i + 1 : lines.columns);
    T negated = 0;
    BestLineCode<T>().subtract_dots(&negated, 1, {first, 0, 1, true}, first, end - first);
    squares -= std::real(negated);
  }
  return squares > std::sqrt(Limits::min()) && squares < Limits::max() * Limits::epsilon();
}

template <typename T>
bool FindEigenpairs(const Matrix<T>& a, RealOf<T>* values, const Matrix<T>& vectors) {
  using Real = RealOf<T>;
  const int64_t n = a.rows;
  const ColumnMajor<T> reduced(n, n);
  Copy(a, reduced);
  std::vector<Real> beside(n);
  std::vector<T> taus(n);
  Tridiagonalize(reduced, values, beside.data(), taus.data());
  const ColumnMajor<Real> inner(n, n);
  if (!DiagonalizeTridiagonal<Real>(values, beside.data(), inner)) return false;
  std::vector<int64_t> order(n);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t j) { return values[j]; });
  std::sort(values, values + n);
  const ColumnMajor<Real> sorted(n, n);
  ShareRange(n, ProductCycles<Real>(n, 4, 1), [&](Range some) {
    for (int64_t j = some.begin; j < some.end; ++j)
      std::copy_n(&inner(0, order[j]), n, &sorted(0, j));
  });
  CopyReal(sorted, vectors);
  Reflectors<T>(reduced.Part({1, n}, {0, n - 1}), taus.data()).Multiply(vectors.From(1, 0));
  return true;
}

template <typename T>
bool FindSingularValues(const Matrix<T>& a, RealOf<T>* values, const Matrix<T>& u,
                        const Matrix<T>& v) {
  using Real = RealOf<T>;
  const int64_t n = a.columns;
  const bool has_vectors = v.columns > 0;
  const ColumnMajor<T> reduced(a.rows, n);
  Copy(a, reduced);
  std::vector<T> taus(n);
  Fill(u, 1);
  const Matrix<T> corner = u.Part({0, n}, {0, v.columns});

  // QR is all matrix products, and leaves a square to reduce.
  if (2 * a.rows >= 3 * n && a.rows > n) {
    const Reflectors<T> q(typename Reflectors<T>::Factoring(), reduced, taus.data());
    for (int64_t j = 0; j + 1 < n; ++j) std::fill_n(&reduced(j + 1, j), n - j - 1, T{0});
    if (!FindSingularValues(reduced.Rows({0, n}), values, corner, v)) return false;
    q.Multiply(u);
    return true;
  }

  std::vector<Real> above(n);
  const ColumnMajor<T> right(n - 1, n - 1);
  std::vector<T> right_taus(n);
  Bidiagonalize(reduced, values, above.data(), taus.data(), right, right_taus.data());
  const ColumnMajor<Real> inner_u(n, v.columns);
  const ColumnMajor<Real> inner_vt(n, v.columns);
  if (lapack::Call<Real, "bdsdc">(lapack::kColumnMajor, 'U', has_vectors ? 'I' : 'N', AsInt(n),
                                  values, above.data(), inner_u.data, AsInt(inner_u.column_step),
                                  inner_vt.data, AsInt(inner_vt.column_step),
                                  static_cast<Real*>(nullptr), static_cast<int*>(nullptr)) != 0) {
    return false;
  }
  if (!has_vectors) return true;
  CopyReal(inner_u, corner);
  Reflectors<T>(reduced, taus.data()).Multiply(u);
  CopyReal(inner_vt.Transposed(), v);
  Reflectors<T>(right, right_taus.data()).Multiply(v.From(1, 0).Conjugated());
  return true;
}

#define TILERUN_INSTANTIATE(T)                                                     \
  template bool IsWellScaled(const Matrix<T>&, bool);                              \
  template bool FindEigenpairs(const Matrix<T>&, RealOf<T>*, const Matrix<T>&);    \
  template bool FindSingularValues(const Matrix<T>&, RealOf<T>*, const Matrix<T>&, \
                                   const Matrix<T>&);
TILERUN_FOR_EACH_DENSE_TYPE(TILERUN_INSTANTIATE)

}  // namespace tilerun::library
