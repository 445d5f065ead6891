// Cholesky, LU, and triangular and tridiagonal solves. Filters and samplers call these on tiny
// matrices inside loops, where plain loops beat the blocked ones of dense/.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <string>
#include <utility>

#include "base/scratch.h"
#include "targets/cpu/library/dense/triangles.h"
#include "targets/cpu/library/matrix_routine.h"

namespace tilerun::library {
namespace {

using ir::Attr;

bool IsTiny(const MatrixProblem& p) { return std::max(p.m, p.n) <= 12; }

template <typename T>
Matrix<T> Turned(const Matrix<T>& a, bool transposed) {
  return transposed ? a.Transposed() : a;
}

template <typename T>
bool CholeskyByLoops(const Matrix<T> l) {
  const int64_t n = l.rows;
  for (int j = 0; j < n; ++j) {
    RealOf<T> square = std::real(l(j, j));
    for (int k = 0; k < j; ++k) square -= std::real(l(j, k) * Conjugate(l(j, k)));
    if (square <= 0) return false;
    const RealOf<T> diagonal = std::sqrt(square);
    l(j, j) = diagonal;
    for (int i = j + 1; i < n; ++i) {
      T sum = l(i, j);
      for (int k = 0; k < j; ++k) sum -= l(i, k) * Conjugate(l(j, k));
      l(i, j) = sum / diagonal;
    }
  }
  return true;
}

// Flags: L or U, for the triangle that is read and written. The other becomes zero.
template <typename T>
bool Cholesky(const MatrixProblem& p) {
  const bool lower = p.flags[0] == 'L';
  const auto a = Matrix<T>::Of(p.result<T>(0), p.n, p.n);
  p.CopyToResult<T>(0, 0, p.size());
  // Transposed, the matrix is its own conjugate and the triangle is the other one.
  if (!(IsTiny(p) ? CholeskyByLoops(Turned(a, !lower)) : FactorCholesky(Turned(a, !lower))))
    return false;
  for (int i = 0; i < p.n; ++i)
    std::fill_n(&a(i, 0) + (lower ? i + 1 : 0), lower ? p.n - i - 1 : i, 0);
  return true;
}

template <typename T>
void SolveByLoops(const Matrix<T> a, Triangle triangle, const Matrix<T> x) {
  const int64_t n = a.rows;
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = triangle.is_lower ? step : n - 1 - step;
    for (int64_t solved = 0; solved < step; ++solved) {
      const int64_t k = triangle.is_lower ? solved : n - 1 - solved;
      const T factor = a.ValueAt(i, k);
      for (int64_t j = 0; j < x.columns; ++j) x(i, j) -= factor * x(k, j);
    }
    for (int64_t j = 0; !triangle.has_unit_diagonal && j < x.columns; ++j)
      x(i, j) /= a.ValueAt(i, i);
  }
}

// Flags: L or R for the side, L or U for the triangle, N, T or C for the op, and U for a unit
// diagonal. A solve from the right is one from the left, transposed.
template <typename T>
bool TriangularSolve(const MatrixProblem& p) {
  const bool left = p.flags[0] == 'L';
  const bool transposed = (p.flags[2] != 'N') == left;
  Matrix<T> a = Turned(Matrix<T>::Of(p.operand<T>(0), p.n, p.n), transposed);
  a.is_conjugated = p.flags[2] == 'C';
  const Triangle triangle = {.is_lower = (p.flags[1] == 'L') != transposed,
                             .has_unit_diagonal = p.flags[3] == 'U'};
  T* const sides = p.CopyToResult<T>(1, 0, int64_t{p.n} * p.c);
  const Matrix<T> x =
      left ? Matrix<T>::Of(sides, p.n, p.c) : Matrix<T>::Of(sides, p.c, p.n).Transposed();
  IsTiny(p) && p.c < 16 ? SolveByLoops(a, triangle, x) : SolveTriangle(a, triangle, x);
  return true;
}

template <typename T>
void FactorByLoops(const Matrix<T> a, int m, int n, int* pivots) {
  for (int j = 0; j < std::min(m, n); ++j) {
    int best = j;
    for (int i = j + 1; i < m; ++i) {
      if (Magnitude(a(i, j)) > Magnitude(a(best, j))) best = i;
    }
    pivots[j] = best;
    for (int c = 0; c < n; ++c) std::swap(a(j, c), a(best, c));
    const T pivot = a(j, j);
    for (int i = j + 1; i < m; ++i) {
      const T factor = pivot == T{0} ? a(i, j) : a(i, j) /= pivot;
      for (int c = j + 1; c < n; ++c) a(i, c) -= factor * a(j, c);
    }
  }
}

// Results: the factors, the row that each step swaps in, and the permutation that those make.
template <typename T>
bool Lu(const MatrixProblem& p) {
  const auto a = Matrix<T>::Of(p.CopyToResult<T>(0, 0, p.size()), p.m, p.n);
  int* pivots = p.result<int>(1);
  IsTiny(p) ? FactorByLoops(a, p.m, p.n, pivots) : FactorLu(a, pivots);
  int* permutation = p.result<int>(2);
  std::iota(permutation, permutation + p.m, 0);
  for (int i = 0; i < p.k(); ++i) std::swap(permutation[i], permutation[pivots[i]]);
  return true;
}

// Moves a pivot away from zero, by `nudge` and then by ever more, until dividing `row` by it cannot
// overflow.
template <typename T>
T SafePivot(T pivot, RealOf<T> nudge, std::span<const T> row) {
  constexpr RealOf<T> kTiny = std::numeric_limits<RealOf<T>>::min();
  RealOf<T> largest = 1;
  for (const T x : row) largest = std::max(largest, Magnitude(x));
  nudge = std::copysign(std::max(nudge, kTiny), std::real(pivot));
  for (; Magnitude(pivot) < std::min<RealOf<T>>(1, largest * kTiny); nudge *= 2) pivot += nudge;
  return pivot;
}

// Operands: the right-hand sides, then the lower, main and upper diagonals. Flags: P to solve a
// nearby system if this one is singular. Gaussian elimination with row swaps gives U a third
// diagonal.
template <typename T>
bool TridiagonalSolve(const MatrixProblem& p) {
  if (p.size() == 0) return true;
  const auto x = Matrix<T>::Of(p.CopyToResult<T>(0, 0, p.size()), p.m, p.n);
  const T* lower = p.operand<T>(1);
  const T* main = p.operand<T>(2);
  const auto upper = [&](int i) { return i + 1 < p.m ? p.operand<T>(3)[i] : T{0}; };
  using Row = std::array<T, 3>;
  const Scratch<Row> u(p.m);
  Row row = {main[0], upper(0), 0};
  for (int i = 0; i + 1 < p.m; ++i) {
    Row next = {lower[i + 1], main[i + 1], upper(i + 1)};
    if (Magnitude(next[0]) > Magnitude(row[0])) {
      std::swap(row, next);
      std::swap_ranges(&x(i, 0), &x(i + 1, 0), &x(i + 1, 0));
    }
    const T factor = row[0] == T{0} ? next[0] : next[0] / row[0];
    for (int j = 0; j < p.n; ++j) x(i + 1, j) -= factor * x(i, j);
    u[i] = row;
    row = {next[1] - factor * row[1], next[2] - factor * row[2], 0};
  }
  u[p.m - 1] = row;

  const bool perturb = p.flags[0] == 'P';
  RealOf<T> largest = 0;
  for (int i = 0; perturb && i < p.m; ++i) {
    for (const T entry : u[i]) largest = std::max(largest, Magnitude(entry));
  }
  const RealOf<T> nudge = largest * std::numeric_limits<RealOf<T>>::epsilon();
  for (int i = p.m - 1; i >= 0; --i) {
    for (int d = 1; d < 3 && i + d < p.m; ++d) {
      for (int j = 0; j < p.n; ++j) x(i, j) -= u[i][d] * x(i + d, j);
    }
    const T pivot =
        perturb ? SafePivot<T>(u[i][0], nudge, {&x(i, 0), static_cast<size_t>(p.n)}) : u[i][0];
    if (pivot == T{0}) return false;
    for (int j = 0; j < p.n; ++j) x(i, j) /= pivot;
  }
  return true;
}

constexpr MatrixRoutine kRoutines[] = {
    {"tilerun.lu", "Tmn -> Tmn Ik Im", TILERUN_SOLVERS(Lu), "", LaneForm::kLu,
     /*needs_lapack=*/false},
    {"tilerun.tridiagonal_solve", "Tmn Tm Tm Tm -> Tmn", TILERUN_SOLVERS(TridiagonalSolve), "",
     LaneForm::kNone, /*needs_lapack=*/false},
    {"tilerun.tridiagonal_solve.perturbed", "Tmn Tm Tm Tm -> Tmn",
     TILERUN_SOLVERS(TridiagonalSolve), "P", LaneForm::kNone, /*needs_lapack=*/false},
};

}  // namespace

std::span<const MatrixRoutine> LinearSystemRoutines() { return kRoutines; }

KernelOr MakeCholesky(const ir::Op& op) {
  return MakeMatrixKernel(
      op, {"the factorisation", "Tnn -> Tnn", TILERUN_SOLVERS(Cholesky),
           op.Int(Attr::kLower) != 0 ? "L" : "U", LaneForm::kCholesky, /*needs_lapack=*/false});
}

KernelOr MakeTriangularSolve(const ir::Op& op) {
  const bool left = op.Int(Attr::kLeftSide) != 0;
  const auto transpose = static_cast<ir::Transpose>(op.Int(Attr::kTransposeA));
  const std::string flags = {left ? 'L' : 'R', op.Int(Attr::kLower) != 0 ? 'L' : 'U',
                             transpose == ir::Transpose::kAdjoint     ? 'C'
                             : transpose == ir::Transpose::kTranspose ? 'T'
                                                                      : 'N',
                             op.Int(Attr::kUnitDiagonal) != 0 ? 'U' : 'N'};
  return MakeMatrixKernel(op, {"the solve", left ? "Tnn Tnc -> Tnc" : "Tnn Tcn -> Tcn",
                               TILERUN_SOLVERS(TriangularSolve), flags, LaneForm::kTriangularSolve,
                               /*needs_lapack=*/false});
}

}  // namespace tilerun::library
