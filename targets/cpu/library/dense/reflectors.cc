#include "targets/cpu/library/dense/reflectors.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "targets/cpu/library/dense/lines.h"

namespace tilerun::library {
namespace {

constexpr int64_t kMostBlockWidth = 96;
constexpr int64_t kMostLeafColumns = 16;
constexpr int64_t kMostSmallColumns = 64;

// Whether single reflections are quicker than blocks of them.
template <typename T>
bool IsSmall(const Matrix<T>& a) {
  return a.columns <= kMostSmallColumns && a.rows * a.columns * sizeof(T) <= 32 << 10;
}

// c -= tau v v^H c, for a few contiguous columns.
template <typename T>
void ReflectOnce(const T* v, T tau, const Matrix<T>& c) {
  if (tau == T{0} || c.columns == 0) return;
  const LineCode<T>& code = BestLineCode<T>();
  RealOf<T> memory[2 * kMostSmallColumns];  // Complex numbers would all be zeroed.
  T* const along = reinterpret_cast<T*>(memory);
  std::fill_n(along, c.columns, T{0});
  code.subtract_dots(along, 1, {c.data, c.column_step, c.columns, true}, v, c.rows);
  for (int64_t k = 0; k < c.columns; ++k) along[k] = -Times(tau, Conjugate(along[k]));
  code.subtract_multiples(c.data, c.column_step, c.columns, along, v, c.rows);
}

// As FactorQr, for a few contiguous columns.
template <typename T>
void FactorByColumns(const Matrix<T>& a, T* taus) {
  for (int64_t j = 0; j < std::min(a.rows, a.columns); ++j) {
    taus[j] = MakeReflection(&a(j, j), a.rows - j);
    const T diagonal = std::exchange(a(j, j), 1);
    ReflectOnce(&a(j, j), Conjugate(taus[j]), a.From(j, j + 1));
    a(j, j) = diagonal;
  }
}

// Gives `mixer` the upper triangle M for which I - V M V^H is the product of the reflections.
template <typename T>
void FindMixer(const Matrix<T>& v, const T* taus, const Matrix<T>& mixer) {
  const ColumnMajor<T> overlaps(v.columns, v.columns);  // Negated.
  Fill(overlaps);
  SubtractProduct(overlaps, v.Adjoint(), v);
  Fill(mixer);
  const LineCode<T>& code = BestLineCode<T>();
  for (int64_t j = 0; j < v.columns; ++j) {
    code.subtract(&mixer(0, j), j, {mixer.data, mixer.column_step, j}, &overlaps(0, j));
    code.scale(&mixer(0, j), j, -taus[j]);
    mixer(j, j) = taus[j];
  }
}

// c -= V M V^H c.
template <typename T>
void Reflect(const Matrix<T>& v, const Matrix<T>& mixer, const Matrix<T>& c) {
  const ColumnMajor<T> memory(c.columns, 2 * v.columns);
  Fill(memory);
  const Matrix<T> along = memory.Columns({0, v.columns}).Transposed();  // Negated.
  const Matrix<T> mixed = memory.From(0, v.columns).Transposed();
  SubtractProduct(along, v.Adjoint(), c);
  SubtractProduct(mixed, mixer, along);
  SubtractProduct(c, v, mixed);
}

// Leaves V in the panel, whose columns are contiguous, and writes the upper triangle of `r`.
template <typename T>
void FactorPanel(const Matrix<T>& panel, T* taus, const Matrix<T>& r) {
  if (!IsLeaf(panel, kMostLeafColumns)) {
    const Range first = {0, FirstHalf(panel.columns)};
    const Range second = {first.end, panel.columns};
    FactorPanel(panel.Columns(first), taus, r);
    const ColumnMajor<T> mixer(first.end, first.end);
    FindMixer(panel.Columns(first), taus, mixer);
    Reflect(panel.Columns(first), mixer.Adjoint(), panel.Columns(second));
    Copy(panel.Part(first, second), r.Part(first, second));
    Fill(panel.Part(first, second));
    return FactorPanel(panel.From(first.end, first.end), taus + first.end,
                       r.From(first.end, first.end));
  }
  FactorByColumns(panel, taus);
  for (int64_t j = 0; j < panel.columns; ++j) {
    for (int64_t i = 0; i <= j; ++i) r(i, j) = std::exchange(panel(i, j), T(i == j ? 1 : 0));
  }
}

// Hands parts of the columns of c to threads, the last first.
template <typename T>
void ForEachStrip(const Matrix<T>& c, int64_t depth, absl::FunctionRef<void(Range)> body) {
  const int64_t width = std::clamp<int64_t>(c.columns / 8, 48, 128);
  const int64_t strips = CeilDiv(c.columns, width);
  ForEachTask(strips, UsefulThreads(ProductCycles<T>(c.rows, depth, c.columns)) > 1,
              [&](int64_t i) { body(PartOf(c.columns, strips, strips - 1 - i, /*unit=*/16)); });
}

}  // namespace

template <typename T>
T MakeReflection(T* x, int64_t n) {
  using Real = RealOf<T>;
  using Limits = std::numeric_limits<Real>;
  const LineCode<T>& code = BestLineCode<T>();
  T negated = 0;
  code.subtract_dots(&negated, 1, {x + 1, 0, 1, true}, x + 1, n - 1);
  const Real rest = -std::real(negated);
  const T alpha = x[0];
  const Real square = rest + std::real(Times(alpha, Conjugate(alpha)));
  constexpr Real kLeastSquare = Limits::min() / Limits::epsilon() / Limits::epsilon();
  if (rest < kLeastSquare && std::imag(alpha) == 0 &&
      std::all_of(x + 1, x + n, [](T element) { return element == T{0}; })) {
    return 0;
  }
  if (square < kLeastSquare || square > Limits::max()) {
    // Squares leave the range, so this goes by a power of two that brings them back.
    const T largest = x[code.find_largest(x, n)];
    const Real size = std::max(std::abs(std::real(largest)), std::abs(std::imag(largest)));
    if (std::isnormal(size) && (size < Real{0.25} || size > 4)) {
      const int exponent =
          std::clamp(std::ilogb(size), Limits::min_exponent, -Limits::min_exponent);
      code.scale(x, n, std::ldexp(Real{1}, -exponent));
      const T tau = MakeReflection(x, n);
      x[0] *= std::ldexp(Real{1}, exponent);
      return tau;
    }
  }
  const Real beta = -std::copysign(std::sqrt(square), std::real(alpha));
  code.scale(x + 1, n - 1, T{1} / (alpha - beta));
  x[0] = beta;
  return (beta - alpha) / beta;
}

template <typename T>
Reflectors<T>::Reflectors(const Matrix<T>& packed, const T* taus)
    : blocks_(packed.rows, packed.columns, kMostBlockWidth),
      vectors_(packed.rows, packed.columns),
      mixers_(blocks_.width(), packed.columns) {
  const double cycles = ProductCycles<T>(packed.rows, blocks_.width(), packed.columns);
  ForEachTask(blocks_.panel_count(), UsefulThreads(cycles) > 1, [&](int64_t k) {
    const Range columns = blocks_[k];
    const Matrix<T> v = Vectors(k);
    Copy(packed.Part({columns.begin, packed.rows}, columns), v);
    for (int64_t j = 0; j < v.columns; ++j) *std::fill_n(&v(0, j), j, T{0}) = 1;
    FindMixer(v, taus + columns.begin, Mixer(k));
  });
}

template <typename T>
Reflectors<T>::Reflectors(Factoring, const Matrix<T>& a, T* taus)
    : blocks_(a.rows, a.columns, kMostBlockWidth),
      vectors_(a.rows, std::min(a.rows, a.columns)),
      mixers_(blocks_.width(), vectors_.columns) {
  blocks_.Sweep<T>(
      [&](int64_t k) {
        const Range columns = blocks_[k];
        const Matrix<T> part = a.Part({columns.begin, a.rows}, columns);
        const Matrix<T> v = Vectors(k);
        Copy(part, v);
        FactorPanel(v, taus + columns.begin, part);
        for (int64_t i = 0; i < v.columns; ++i) {
          for (int64_t j = 0; j < i; ++j) part(i, j) = v(i, j);
        }
        Copy(v.From(v.columns, 0), part.From(v.columns, 0));
        FindMixer(v, taus + columns.begin, Mixer(k));
      },
      [&](int64_t k, int64_t j) { Apply(k, a.Columns(blocks_[j]), /*adjoint=*/true); });
}

template <typename T>
void Reflectors<T>::Multiply(const Matrix<T>& c, bool adjoint) const {
  const int64_t count = blocks_.panel_count();
  ForEachStrip(c, vectors_.columns, [&](Range strip) {
    const ColumnMajor<T> transposed(strip.size(), c.rows);
    Copy(c.Columns(strip), transposed.Transposed());
    for (int64_t k = 0; k < count; ++k)
      Apply(adjoint ? k : count - 1 - k, transposed.Transposed(), adjoint);
    Copy(c.is_conjugated ? transposed.Adjoint() : transposed.Transposed(), c.Columns(strip));
  });
}

// A block leaves the columns of the identity before its own as they are.
template <typename T>
void Reflectors<T>::Expand(const Matrix<T>& q) const {
  Fill(q, 1);
  ForEachStrip(q, vectors_.columns, [&](Range strip) {
    for (int64_t k = blocks_.panel_count() - 1; k >= 0; --k) {
      const int64_t first = std::max(strip.begin, blocks_[k].begin);
      if (first < strip.end) Apply(k, q.Columns({first, strip.end}), /*adjoint=*/false);
    }
  });
}

template <typename T>
Matrix<T> Reflectors<T>::Vectors(int64_t block) const {
  return vectors_.Part({blocks_[block].begin, vectors_.rows}, blocks_[block]);
}

template <typename T>
Matrix<T> Reflectors<T>::Mixer(int64_t block) const {
  return mixers_.Part({0, blocks_[block].size()}, blocks_[block]);
}

template <typename T>
void Reflectors<T>::Apply(int64_t block, const Matrix<T>& c, bool adjoint) const {
  Reflect(Vectors(block), adjoint ? Mixer(block).Adjoint() : Mixer(block),
          c.From(blocks_[block].begin, 0));
}

template <typename T>
void FactorQr(const Matrix<T>& a, T* taus) {
  if (!IsSmall(a)) {
    const Reflectors<T> unused(typename Reflectors<T>::Factoring(), a, taus);
    return;
  }
  const ColumnMajor<T> columns(a.rows, a.columns);
  Copy(a, columns);
  FactorByColumns(columns, taus);
  Copy(columns, a);
}

template <typename T>
void ExpandQ(const Matrix<T>& packed, const T* taus, const Matrix<T>& q) {
  if (!IsSmall(q)) return Reflectors<T>(packed, taus).Expand(q);
  const ColumnMajor<T> columns(q.rows, q.columns + 1);
  const Matrix<T> product = columns.Columns({0, q.columns});
  Fill(product, 1);
  T* const v = &columns(0, 0) + q.columns * columns.column_step;
  for (int64_t j = packed.columns - 1; j >= 0; --j) {
    for (int64_t i = j; i < q.rows; ++i) v[i] = i == j ? T{1} : packed(i, j);
    ReflectOnce(v + j, taus[j], product.From(j, j));
  }
  Copy(product, q);
}

// NOLINTBEGIN(bugprone-macro-parentheses): `T` names a type.
#define TILERUN_INSTANTIATE(T)                                         \
  template T MakeReflection(T*, int64_t);                              \
  template void FactorQr(const Matrix<T>&, T*);                        \
  template void ExpandQ(const Matrix<T>&, const T*, const Matrix<T>&); \
  template class Reflectors<T>;
// NOLINTEND(bugprone-macro-parentheses)
TILERUN_FOR_EACH_DENSE_TYPE(TILERUN_INSTANTIATE)

}  // namespace tilerun::library
