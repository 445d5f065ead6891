// Cholesky, LU, and triangular and tridiagonal solves. Filters and samplers call these on tiny
// matrices inside loops, where plain loops beat the cost of entering LAPACK.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <string>
#include <utility>

#include "base/scratch.h"
#include "targets/cpu/library/lapack.h"
#include "targets/cpu/library/matrix_routine.h"
#include "targets/cpu/library/ranges.h"

namespace tilerun::library {
namespace {

using ir::Attr;
using lapack::kIsComplex;

constexpr int64_t kPlainLimit = 12;

template <typename T>
T Conjugate(T x) {
  if constexpr (kIsComplex<T>) return std::conj(x);
  return x;
}

// The measure by which LAPACK chooses pivots.
template <typename T>
RealOf<T> Magnitude(T x) {
  if constexpr (kIsComplex<T>) return std::abs(x.real()) + std::abs(x.imag());
  return std::abs(x);
}

// A matrix, or its transpose.
template <typename T>
struct View {
  T* data;
  int64_t row_step;
  int64_t column_step;

  static View Of(T* data, int64_t columns, bool transposed = false) {
    return transposed ? View{data, 1, columns} : View{data, columns, 1};
  }
  T& operator()(int64_t i, int64_t j) const { return data[i * row_step + j * column_step]; }
};

// Flags: L or U, for the triangle that is read and written. The other becomes zero.
template <typename T>
bool Cholesky(const MatrixProblem& p) {
  const bool lower = p.flags[0] == 'L';
  const auto l = View<T>::Of(p.CopyToResult<T>(0, 0, p.size()), p.n, !lower);
  for (int i = 0; i < p.n; ++i) {
    for (int j = i + 1; j < p.n; ++j) l(i, j) = 0;
  }
  // Seen by columns, the matrix is its own conjugate and the triangle is the other one.
  if (p.use_lapack) {
    return lapack::Call<T, "potrf">(lapack::kColumnMajor, lower ? 'U' : 'L', p.n, l.data, p.n) == 0;
  }
  for (int j = 0; j < p.n; ++j) {
    RealOf<T> square = std::real(l(j, j));
    for (int k = 0; k < j; ++k) square -= std::real(l(j, k) * Conjugate(l(j, k)));
    if (square <= 0) return false;
    const RealOf<T> diagonal = std::sqrt(square);
    l(j, j) = diagonal;
    for (int i = j + 1; i < p.n; ++i) {
      T sum = l(i, j);
      for (int k = 0; k < j; ++k) sum -= l(i, k) * Conjugate(l(j, k));
      l(i, j) = sum / diagonal;
    }
  }
  return true;
}

struct TriangularFlags {
  // L or R for the side, L or U for the triangle, N, T or C for the op, and U for a unit diagonal.
  explicit TriangularFlags(std::array<char, 4> flags)
      : left(flags[0] == 'L'),
        lower(flags[1] == 'L'),
        transposed(flags[2] != 'N'),
        conjugated(flags[2] == 'C'),
        unit(flags[3] == 'U') {}

  bool left, lower, transposed, conjugated, unit;
};

// Solves for some of the right-hand sides, in place.
template <typename T>
void SolveTriangularByBlas(const MatrixProblem& p, TriangularFlags f, Range sides) {
  const int count = static_cast<int>(sides.size());
  const T one = 1;
  enum : int {
    kNoTranspose = 111,
    kUpper = 121,
    kLower,
    kNonUnit = 131,
    kUnit,
    kLeft = 141,
    kRight
  };
  const auto call = [&](auto alpha) {
    lapack::CallBlas<T, "trsm">(
        lapack::kRowMajor, f.left ? kLeft : kRight, f.lower ? kLower : kUpper,
        kNoTranspose + int{f.transposed} + int{f.conjugated}, f.unit ? kUnit : kNonUnit,
        f.left ? p.n : count, f.left ? count : p.n, alpha, p.operand<T>(0), p.n,
        p.result<T>(0) + sides.begin * (f.left ? 1 : p.n), f.left ? p.c : p.n);
  };
  if constexpr (kIsComplex<T>) {
    call(&one);
  } else {
    call(one);
  }
}

template <typename T>
void SolveTriangularByLoops(const MatrixProblem& p, TriangularFlags f, Range sides) {
  // A solve from the right is one from the left, transposed.
  const bool transposed = f.transposed == f.left;
  const auto a = View<const T>::Of(p.operand<T>(0), p.n, transposed);
  const auto x = View<T>::Of(p.result<T>(0), f.left ? p.c : p.n, !f.left);
  const auto entry = [&](int i, int j) { return f.conjugated ? Conjugate(a(i, j)) : a(i, j); };
  const bool forward = f.lower != transposed;
  for (int step = 0; step < p.n; ++step) {
    const int i = forward ? step : p.n - 1 - step;
    for (int solved = 0; solved < step; ++solved) {
      const int k = forward ? solved : p.n - 1 - solved;
      const T factor = entry(i, k);
      for (int64_t j = sides.begin; j < sides.end; ++j) x(i, j) -= factor * x(k, j);
    }
    for (int64_t j = sides.begin; !f.unit && j < sides.end; ++j) x(i, j) /= entry(i, i);
  }
}

template <typename T>
bool TriangularSolve(const MatrixProblem& p) {
  p.CopyToResult<T>(1, 0, int64_t{p.n} * p.c);
  if (p.n == 0 || p.c == 0) return true;
  const TriangularFlags flags(p.flags);
  const auto solve = p.use_lapack ? SolveTriangularByBlas<T> : SolveTriangularByLoops<T>;
  constexpr int64_t kMinSidesPerTask = 128;
  const int64_t tasks = std::clamp<int64_t>(p.c / kMinSidesPerTask, 1, 32);
  if (tasks == 1) {
    solve(p, flags, {0, p.c});
  } else {
    ParallelFor(tasks,
                [&](int64_t task) { solve(p, flags, PartOf(p.c, tasks, task, /*unit=*/16)); });
  }
  return true;
}

template <typename T>
void FactorByLoops(View<T> a, int m, int n, int* pivots) {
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
  T* a = p.CopyToResult<T>(0, 0, p.size());
  int* pivots = p.result<int>(1);
  if (!p.use_lapack) {
    FactorByLoops(View<T>::Of(a, p.n), p.m, p.n, pivots);
  } else if (p.k() > 0) {
    lapack::Call<T, "getrf">(lapack::kRowMajor, p.m, p.n, a, p.n, pivots);
    for (int i = 0; i < p.k(); ++i) pivots[i] = std::clamp(pivots[i] - 1, i, p.m - 1);
  }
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
  const auto x = View<T>::Of(p.CopyToResult<T>(0, 0, p.size()), p.n);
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

constexpr int64_t kAlwaysPlain = std::numeric_limits<int64_t>::max();

constexpr MatrixRoutine kRoutines[] = {
    {"tilerun.lu", "Tmn -> Tmn Ik Im", TILERUN_SOLVERS(Lu), "", LaneForm::kLu, kPlainLimit},
    {"tilerun.tridiagonal_solve", "Tmn Tm Tm Tm -> Tmn", TILERUN_SOLVERS(TridiagonalSolve), "",
     LaneForm::kNone, kAlwaysPlain},
    {"tilerun.tridiagonal_solve.perturbed", "Tmn Tm Tm Tm -> Tmn",
     TILERUN_SOLVERS(TridiagonalSolve), "P", LaneForm::kNone, kAlwaysPlain},
};

}  // namespace

std::span<const MatrixRoutine> LinearSystemRoutines() { return kRoutines; }

KernelOr MakeCholesky(const ir::Op& op) {
  return MakeMatrixKernel(
      op, {"the factorisation", "Tnn -> Tnn", TILERUN_SOLVERS(Cholesky),
           op.Int(Attr::kLower) != 0 ? "L" : "U", LaneForm::kCholesky, kPlainLimit});
}

KernelOr MakeTriangularSolve(const ir::Op& op) {
  const bool left = op.Int(Attr::kLeftSide) != 0;
  const auto transpose = static_cast<ir::Transpose>(op.Int(Attr::kTransposeA));
  const std::string flags = {left ? 'L' : 'R', op.Int(Attr::kLower) != 0 ? 'L' : 'U',
                             transpose == ir::Transpose::kAdjoint     ? 'C'
                             : transpose == ir::Transpose::kTranspose ? 'T'
                                                                      : 'N',
                             op.Int(Attr::kUnitDiagonal) != 0 ? 'U' : 'N'};
  return MakeMatrixKernel(
      op, {"the solve", left ? "Tnn Tnc -> Tnc" : "Tnn Tcn -> Tcn",
           TILERUN_SOLVERS(TriangularSolve), flags, LaneForm::kTriangularSolve, kPlainLimit});
}

}  // namespace tilerun::library
