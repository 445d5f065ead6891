#include "targets/cpu/library/dense/tridiagonal.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <vector>

#include "targets/cpu/library/dense/lines.h"
#include "targets/cpu/library/lapack.h"

namespace tilerun::library {
namespace {

constexpr int64_t kMostLeafRows = 25;  // LAPACK's, so that the signs tend to be its too.

// Joins two solved halves. In their eigenvectors, the whole is diag(values) + weight z z^T.
template <typename T>
class Merge {
 public:
  Merge(T* values, T coupling, int64_t half, const Matrix<T>& vectors)
      : values_(values), vectors_(vectors), half_(half), weight_(2 * std::abs(coupling)) {
    constexpr T kRootOfHalf = std::numbers::sqrt2_v<T> / 2;
    for (int64_t j = 0; j < vectors.columns; ++j) {
      const T z = j < half       ? vectors(half - 1, j)
                  : coupling < 0 ? -vectors(half, j)
                                 : vectors(half, j);
      columns_.push_back({j, values[j], z * kRootOfHalf, j < half ? kUpper : kLower});
    }
  }

  bool Run() {
    Deflate();
    const int64_t n = vectors_.rows;
    const int64_t k = std::ssize(columns_);
    const ColumnMajor<T> mixing(k, k);
    if (!FindRoots(mixing)) return false;

    // The old vectors go in the order of their rows, so that the products skip the zeros.
    std::vector<int64_t> order(k);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int64_t i) { return columns_[i].rows; });
    MakeNegatedVectors(mixing, order);
    const ColumnMajor<T> old(n, n);
    ShareRange(n, ProductCycles<T>(n, 4, 1), [&](Range some) {
      for (int64_t j = some.begin; j < some.end; ++j) {
        const Column& column = j < k ? columns_[order[j]] : settled_[j - k];
        std::copy_n(&vectors_(0, column.index), n, &old(0, j));
        if (j >= k) values_[j] = column.value;
      }
    });
    Copy(old.From(0, k), vectors_.From(0, k));
    Fill(vectors_.Columns({0, k}));
    const Range upper = {0, k - std::ranges::count(columns_, kLower, &Column::rows)};
    const Range lower = {std::ranges::count(columns_, kUpper, &Column::rows), k};
    SubtractProduct(vectors_.Part({0, half_}, {0, k}), old.Part({0, half_}, upper),
                    mixing.Rows(upper));
    SubtractProduct(vectors_.Part({half_, n}, {0, k}), old.Part({half_, n}, lower),
                    mixing.Rows(lower));
    return true;
  }

 private:
  enum Rows : uint8_t { kUpper, kBoth, kLower };  // Where a vector is not zero.
  struct Column {
    int64_t index;
    T value;
    T z;
    Rows rows;
  };

  // Sets aside the columns that are eigenvectors already: those with a tiny z, and one of each two
  // with close values, once they are rotated. The others are left in ascending order.
  void Deflate() {
    std::ranges::stable_sort(columns_, {}, &Column::value);
    T largest = 0;
    for (const Column& column : columns_)
      largest = std::max({largest, std::abs(column.value), std::abs(column.z)});
    const T tolerance = 4 * std::numeric_limits<T>::epsilon() * largest;
    std::vector<Column> kept;
    for (Column next : columns_) {
      if (weight_ * std::abs(next.z) <= tolerance) {
        settled_.push_back(next);
        continue;
      }
      if (!kept.empty() && RotateIfClose(kept.back(), next, tolerance)) {
        settled_.push_back(kept.back());
        kept.pop_back();
      }
      kept.push_back(next);
    }
    columns_ = std::move(kept);
  }

  // Gives the second all of their z.
  bool RotateIfClose(Column& first, Column& second, T tolerance) const {
    const T length = std::hypot(first.z, second.z);
    const T c = second.z / length;
    const T s = -first.z / length;
    if (std::abs((second.value - first.value) * c * s) > tolerance) return false;
    T* const x = &vectors_(0, first.index);
    T* const y = &vectors_(0, second.index);
    for (int64_t i = 0; i < vectors_.rows; ++i) {
      const T rotated = c * x[i] + s * y[i];
      y[i] = c * y[i] - s * x[i];
      x[i] = rotated;
    }
    const T shift = (second.value - first.value) * s * s;
    first.value += shift;
    second.value -= shift;
    second.z = length;
    if (first.rows != second.rows) second.rows = kBoth;
    return true;
  }

  // Writes the new values, and gives column j of `gaps` each old value less the new value j. With
  // one or two roots, it gets the eigenvector instead.
  bool FindRoots(const Matrix<T>& gaps) const {
    const auto k = static_cast<int>(columns_.size());
    std::vector<T> poles;
    std::vector<T> z;
    for (const Column& column : columns_) {
      poles.push_back(column.value);
      z.push_back(column.z);
    }
    std::atomic<bool> failed = false;
    ShareRange(k, 300 + 20.0 * k, [&](Range some) {
      for (int64_t j = some.begin; j < some.end; ++j) {
        const auto number = static_cast<int>(j + 1);
        int info = 0;
        lapack::CallFortran<T, "laed4_">(&k, &number, poles.data(), z.data(), &gaps(0, j), &weight_,
                                         values_ + j, &info);
        if (info != 0) failed = true;
      }
    });
    return !failed;
  }

  // From the gaps, with the rows in `order`. As Gu and Eisenstat showed, they are orthogonal if
  // they come from the z for which the computed roots are exact.
  void MakeNegatedVectors(const Matrix<T>& gaps, const std::vector<int64_t>& order) const {
    const int64_t k = gaps.rows;
    std::vector<double> z(k, -1);
    ShareRange(k > 2 ? k : 0, 5.0 * static_cast<double>(k), [&](Range rows) {
      for (int64_t j = 0; j < k; ++j) {
        const T pole = columns_[j].value;
        for (int64_t i = rows.begin; i < rows.end; ++i)
          z[i] *= gaps(i, j) / (i == j ? 1 : columns_[i].value - pole);
      }
      for (int64_t i = rows.begin; i < rows.end; ++i)
        z[i] = std::copysign(std::sqrt(z[i]), columns_[i].z);
    });
    ShareRange(k, 8.0 * static_cast<double>(k), [&](Range some) {
      std::vector<double> vector(k);
      for (int64_t j = some.begin; j < some.end; ++j) {
        double square = 0;
        for (int64_t i = 0; i < k; ++i) {
          vector[i] = k > 2 ? z[i] / gaps(i, j) : gaps(i, j);
          square += vector[i] * vector[i];
        }
        const double scale = -1 / std::sqrt(square);
        for (int64_t i = 0; i < k; ++i) gaps(i, j) = static_cast<T>(vector[order[i]] * scale);
      }
    });
  }

  T* const values_;
  const Matrix<T> vectors_;
  const int64_t half_;
  const T weight_;
  std::vector<Column> columns_;
  std::vector<Column> settled_;
};

template <typename T>
bool Divide(T* diagonal, T* beside, const Matrix<T>& vectors) {
  const int64_t n = vectors.rows;
  if (n <= kMostLeafRows) {
    return lapack::Call<T, "steqr">(lapack::kColumnMajor, 'I', static_cast<int>(n), diagonal,
                                    beside, vectors.data,
                                    static_cast<int>(vectors.column_step)) == 0;
  }
  const int64_t half = n / 2;
  const T coupling = beside[half - 1];
  diagonal[half - 1] -= std::abs(coupling);
  diagonal[half] -= std::abs(coupling);
  std::array<bool, 2> solved = {};
  ForEachTask(2, /*in_parallel=*/true, [&](int64_t side) {
    const Range own = side == 0 ? Range{0, half} : Range{half, n};
    solved[side] = Divide(diagonal + own.begin, beside + own.begin, vectors.Part(own, own));
  });
  return solved[0] && solved[1] && Merge<T>(diagonal, coupling, half, vectors).Run();
}

}  // namespace

template <typename T>
bool DiagonalizeTridiagonal(T* diagonal, T* beside, const Matrix<T>& vectors) {
  const int64_t n = vectors.rows;
  const LineCode<T>& code = BestLineCode<T>();
  // The tolerances are for a matrix whose elements reach about 1.
  int exponent = 0;
  std::frexp(std::max(std::abs(diagonal[code.find_largest(diagonal, n)]),
                      std::abs(beside[code.find_largest(beside, n - 1)])),
             &exponent);
  code.scale(diagonal, n, std::ldexp(T{1}, -exponent));
  code.scale(beside, n - 1, std::ldexp(T{1}, -exponent));
  Fill(vectors);
  if (!Divide(diagonal, beside, vectors)) return false;
  code.scale(diagonal, n, std::ldexp(T{1}, exponent));
  return true;
}

template bool DiagonalizeTridiagonal(float*, float*, const Matrix<float>&);
template bool DiagonalizeTridiagonal(double*, double*, const Matrix<double>&);

}  // namespace tilerun::library
