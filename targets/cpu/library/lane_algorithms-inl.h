// The algorithms of lane_solvers.h. Each element of a matrix is a vector, and no lane ever
// branches. Operands, results and flags are those of the routines in linear_systems.cc and
// decompositions.cc. Compiled once for each instruction set, hence Highway's toggling guard.
#if defined(TILERUN_KERNELS_LANE_ALGORITHMS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TILERUN_KERNELS_LANE_ALGORITHMS_INL_H_
#undef TILERUN_KERNELS_LANE_ALGORITHMS_INL_H_
#else
#define TILERUN_KERNELS_LANE_ALGORITHMS_INL_H_
#endif

#include <hwy/highway.h>

#include <array>
#include <limits>

#include "targets/cpu/library/matrix_routine.h"

HWY_BEFORE_NAMESPACE();
namespace tilerun::library::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// An algorithm may overwrite the operands. It writes integers as T.
template <typename T>
struct InLanes {
  const MatrixProblem& sizes;
  std::array<T*, 4> operands = {};
  std::array<T*, 4> results = {};
  T* work = nullptr;  // Room for k * k + m * n elements.
};

// Each returns the lanes that it could not do well.
template <typename T>
class LaneAlgorithms {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  using Mask = hn::Mask<D>;

 public:
  static Mask Cholesky(const InLanes<T>& p) {
    const int n = p.sizes.n;
    const bool upper = p.sizes.flags[0] == 'U';
    const Matrix a = Of(p.operands[0], n, upper);
    const Matrix l = Of(p.results[0], n, upper);
    Mask fine = All();
    for (int j = 0; j < n; ++j) {
      for (int i = 0; i < j; ++i) l(i, j) = Number(0);
      const V square = a(j, j) - Dot(l.Row(j), l.Row(j), j);
      fine = hn::And(fine, square > Number(0));
      l(j, j) = hn::Sqrt(square);
      for (int i = j + 1; i < n; ++i) l(i, j) = (a(i, j) - Dot(l.Row(i), l.Row(j), j)) / l(j, j);
    }
    return hn::Not(fine);
  }

  static Mask TriangularSolve(const InLanes<T>& p) {
    const int n = p.sizes.n;
    const auto [side, triangle, op, diagonal] = p.sizes.flags;
    const bool left = side == 'L';
    // A solve from the right is one from the left, transposed.
    const bool transposed = (op != 'N') == left;
    const Matrix a = Of(p.operands[0], n, transposed);
    const Matrix b = Of(p.operands[1], left ? p.sizes.c : n, !left);
    const Matrix x = Of(p.results[0], left ? p.sizes.c : n, !left);
    const bool forward = (triangle == 'L') != transposed;
    for (int step = 0; step < n; ++step) {
      const int i = forward ? step : n - 1 - step;
      const int solved = forward ? 0 : i + 1;
      for (int j = 0; j < p.sizes.c; ++j) {
        const V rest = b(i, j) - Dot(a.Row(i).From(solved), x.Column(j).From(solved), step);
        x(i, j) = diagonal == 'U' ? rest : rest / a(i, i);
      }
    }
    return hn::Not(All());
  }

  static Mask Lu(const InLanes<T>& p) {
    const int m = p.sizes.m;
    const int n = p.sizes.n;
    const Matrix a = Copy(Of(p.operands[0], n), Of(p.results[0], n), m, n);
    const Line pivots = Of(p.results[1], 1).Column(0);
    const Line permutation = Of(p.results[2], 1).Column(0);
    for (int i = 0; i < m; ++i) permutation[i] = Number(i);
    Mask fine = All();
    for (int j = 0; j < p.sizes.k(); ++j) {
      V largest = hn::Abs(a(j, j));
      pivots[j] = Number(j);
      for (int i = j + 1; i < m; ++i) {
        const Mask is_larger = hn::Abs(a(i, j)) > largest;
        largest = hn::IfThenElse(is_larger, hn::Abs(a(i, j)), largest);
        pivots[j] = hn::IfThenElse(is_larger, Number(i), pivots[j]);
      }
      for (int i = j + 1; i < m; ++i) {
        const Mask is_pivot = pivots[j] == Number(i);
        if (hn::AllFalse(D(), is_pivot)) continue;
        SwapWhere(is_pivot, a.Row(j), a.Row(i), n);
        SwapWhere(is_pivot, permutation.From(j), permutation.From(i), 1);
      }
      fine = hn::And(fine, largest > Number(0));
      for (int i = j + 1; i < m; ++i) {
        a(i, j) = a(i, j) / a(j, j);
        Subtract(a(i, j), a.Row(j).From(j + 1), a.Row(i).From(j + 1), n - j - 1);
      }
    }
    return hn::Not(fine);
  }

  // With LAPACK's choice of signs.
  static Mask Qr(const InLanes<T>& p) {
    const int m = p.sizes.m;
    const Matrix a = Copy(Of(p.operands[0], p.sizes.n), Of(p.results[0], p.sizes.n), m, p.sizes.n);
    const Line taus = Of(p.results[1], 1).Column(0);
    Mask fine = All();
    for (int j = 0; j < p.sizes.k(); ++j) {
      const Line below = a.Column(j).From(j + 1);
      const V alpha = a(j, j);
      const V squares = Dot(below, below, m - j - 1);
      const Mask is_done = SumOfSizes(below, m - j - 1) == Number(0);
      const V length = hn::Sqrt(hn::MulAdd(alpha, alpha, squares));
      const Mask is_in_range = hn::And(squares > Number(kTiny / kEpsilon), hn::IsFinite(length));
      fine = hn::And(fine, hn::Or(is_done, is_in_range));
      a(j, j) = hn::IfThenElse(is_done, alpha, hn::Neg(hn::CopySign(length, alpha)));
      taus[j] = hn::IfThenZeroElse(is_done, (a(j, j) - alpha) / a(j, j));
      const V scale = hn::IfThenZeroElse(is_done, Number(1) / (alpha - a(j, j)));
      for (int i = 0; i < m - j - 1; ++i) below[i] = below[i] * scale;
      Reflect(a, j, taus[j], m, p.sizes.n);
    }
    return hn::Not(hn::And(fine, hn::IsFinite(SumOfSizes(a.Row(0), m * p.sizes.n))));
  }

  static Mask HouseholderProduct(const InLanes<T>& p) {
    const int m = p.sizes.m;
    const int k = p.sizes.k();
    const Matrix reflectors = Of(p.operands[0], p.sizes.n);
    const Matrix q = Of(p.results[0], k);
    const Line taus = Of(p.operands[1], 1).Column(0);
    for (int j = k - 1; j >= 0; --j) {
      const V tau = j < p.sizes.r ? taus[j] : Number(0);
      for (int i = 0; i < m; ++i) q(i, j) = i > j && j < p.sizes.r ? reflectors(i, j) : Number(0);
      Reflect(q, j, tau, m, k);
      for (int i = j + 1; i < m; ++i) q(i, j) = Number(0) - tau * q(i, j);
      q(j, j) = Number(1) - tau;
    }
    return hn::Not(hn::IsFinite(SumOfSizes(q.Row(0), m * k)));
  }

  // By Jacobi's rotations, which need no shifts or splits that would differ among the lanes.
  static Mask Eigh(const InLanes<T>& p) {
    const int n = p.sizes.n;
    const Matrix a = Of(p.operands[0], n, p.sizes.flags[0] == 'L');  // Its upper triangle.
    const Matrix vectors = Identity(Of(p.work, n, /*transposed=*/true), n);
    const Line values = Of(p.results[1], 1).Column(0);
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j < i; ++j) a(i, j) = Number(0);
    }
    const auto [unit, is_in_range] = Normalize(Of(p.operands[0], n).Row(0), n * n);
    const Mask moves = Sweep(n, [&](int i, int j) HWY_ATTR {
      const V off = a(i, j);
      const V bound = hn::Max(hn::Abs(a(i, i) * a(j, j)), Number(kEpsilon * kEpsilon));
      const Mask turns = hn::And(is_in_range, off * off > Number(kEpsilon * kEpsilon / 4) * bound);
      if (hn::AllFalse(D(), turns)) return turns;
      const Rotation rotation(turns, a(i, i), a(j, j), off);
      a(i, i) = hn::NegMulAdd(rotation.tangent, off, a(i, i));
      a(j, j) = hn::MulAdd(rotation.tangent, off, a(j, j));
      a(i, j) = hn::IfThenZeroElse(turns, off);
      rotation.Apply(a.Column(i), a.Column(j), i);
      rotation.Apply(a.Row(i).From(i + 1), a.Column(j).From(i + 1), j - i - 1);
      rotation.Apply(a.Row(i).From(j + 1), a.Row(j).From(j + 1), n - j - 1);
      rotation.Apply(vectors.Column(i), vectors.Column(j), n);
      return turns;
    });
    for (int i = 0; i < n; ++i) values[i] = a(i, i) * unit;
    Sort(values, n, /*ascends=*/true, [&](Mask swaps, int i, int j) HWY_ATTR {
      SwapWhere(swaps, vectors.Column(i), vectors.Column(j), n);
    });
    Copy(vectors, Of(p.results[0], n), n, n);
    return hn::Or(moves, hn::Not(is_in_range));
  }

  // Rotates the columns of the matrix, or of its transpose if that is taller, until they are
  // orthogonal. All the vectors are asked of square matrices alone.
  static Mask Svd(const InLanes<T>& p) {
    const int k = p.sizes.k();
    const bool is_wide = p.sizes.m < p.sizes.n;
    const int length = is_wide ? p.sizes.n : p.sizes.m;
    const bool has_vectors = p.sizes.flags[0] != 'N';
    const auto [unit, is_in_range] = Normalize(Of(p.operands[0], 1).Column(0), k * length);
    // Each column is dense, since steps of a row's length may all fall in one set of the cache.
    const Matrix turned = Identity(Of(p.work, k, /*transposed=*/true), k);
    const Matrix a = Copy(Of(p.operands[0], p.sizes.n, is_wide),
                          {turned.data + int64_t{k} * k, 1, length}, length, k);
    const Line values = Of(p.results[0], 1).Column(0);
    const Mask moves = Sweep(k, [&](int i, int j) HWY_ATTR {
      const V first = Dot(a.Column(i), a.Column(i), length);
      const V second = Dot(a.Column(j), a.Column(j), length);
      const V off = Dot(a.Column(i), a.Column(j), length);
      // A column of nothing but roundings would never settle.
      const Mask counts =
          hn::And(is_in_range, hn::Min(first, second) > Number(kEpsilon * kEpsilon / 16));
      const Mask turns =
          hn::And(counts, off * off > Number(kEpsilon * kEpsilon * static_cast<T>(length)) * first *
                                          second);
      if (hn::AllFalse(D(), turns)) return turns;
      const Rotation rotation(turns, first, second, off);
      rotation.Apply(a.Column(i), a.Column(j), length);
      rotation.Apply(turned.Column(i), turned.Column(j), has_vectors ? k : 0);
      return turns;
    });
    for (int j = 0; j < k; ++j) values[j] = hn::Sqrt(Dot(a.Column(j), a.Column(j), length));
    Sort(values, k, /*ascends=*/false, [&](Mask swaps, int i, int j) HWY_ATTR {
      SwapWhere(swaps, a.Column(i), a.Column(j), has_vectors ? length : 0);
      SwapWhere(swaps, turned.Column(i), turned.Column(j), has_vectors ? k : 0);
    });
    // Such a column has no direction, and only the other solver gives its small value's own digits.
    const Mask fine = hn::And(is_in_range, values[k - 1] > Number(kEpsilon));
    const Matrix u = Of(p.results[1], k);
    const Matrix v = Of(p.results[2], p.sizes.n, /*transposed=*/true);
    for (int j = 0; j < k; ++j) {
      for (int i = 0; has_vectors && i < length; ++i) (is_wide ? v : u)(i, j) = a(i, j) / values[j];
      for (int i = 0; has_vectors && i < k; ++i) (is_wide ? u : v)(i, j) = turned(i, j);
      values[j] = values[j] * unit;
    }
    return hn::Or(moves, hn::Not(fine));
  }

 private:
  static constexpr T kEpsilon = std::numeric_limits<T>::epsilon();
  static constexpr T kTiny = std::numeric_limits<T>::min();
  static constexpr int kMostSweeps = 24;

  struct Line {
    V* data;
    int step;

    V& operator[](int i) const { return data[int64_t{i} * step]; }
    Line From(int i) const { return {data + int64_t{i} * step, step}; }
  };

  struct Matrix {
    V* data;
    int row_step, column_step;

    V& operator()(int i, int j) const { return Row(i)[j]; }
    Line Row(int i) const { return {data + int64_t{i} * row_step, column_step}; }
    Line Column(int j) const { return {data + int64_t{j} * column_step, row_step}; }
  };

  // The one that makes the corner of [[first, off], [off, second]] zero where `turns`, and else
  // none.
  struct Rotation {
    Rotation(Mask turns, V first, V second, V off) {
      const V gap = (second - first) * Number(0.5);
      const V root = hn::Sqrt(hn::MulAdd(gap, gap, off * off));
      tangent = hn::IfThenElseZero(turns, off / (gap + hn::CopySign(root, gap)));
      const V secant = hn::Sqrt(hn::MulAdd(tangent, tangent, Number(1)));
      sine = tangent / secant;
      half_tangent = tangent / (Number(1) + secant);
    }

    // As a correction to each, since a cosine would round to 1 and let lengths grow.
    void Apply(Line xs, Line ys, int count) const {
      for (int i = 0; i < count; ++i) {
        const V x = xs[i];
        const V y = ys[i];
        xs[i] = hn::NegMulAdd(sine, hn::MulAdd(half_tangent, x, y), x);
        ys[i] = hn::MulAdd(sine, hn::NegMulAdd(half_tangent, y, x), y);
      }
    }

    V tangent, sine, half_tangent;
  };

  static HWY_INLINE V Number(double value) { return hn::Set(D(), static_cast<T>(value)); }
  static HWY_INLINE Mask All() { return Number(0) < Number(1); }

  static Matrix Of(T* data, int columns, bool transposed = false) {
    V* const vectors = reinterpret_cast<V*>(data);
    return transposed ? Matrix{vectors, 1, columns} : Matrix{vectors, columns, 1};
  }

  static Matrix Copy(Matrix from, Matrix to, int m, int n) {
    for (int i = 0; i < m; ++i) {
      for (int j = 0; j < n; ++j) to(i, j) = from(i, j);
    }
    return to;
  }

  static Matrix Identity(Matrix a, int n) {
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j < n; ++j) a(i, j) = Number(i == j ? 1 : 0);
    }
    return a;
  }

  static HWY_INLINE V Dot(Line x, Line y, int count) {
    V even = Number(0);
    V odd = count % 2 == 1 ? x[count - 1] * y[count - 1] : Number(0);
    for (int i = 0; i + 1 < count; i += 2) {
      even = hn::MulAdd(x[i], y[i], even);
      odd = hn::MulAdd(x[i + 1], y[i + 1], odd);
    }
    return even + odd;
  }

  static V SumOfSizes(Line x, int count) {
    V sum = Number(0);
    for (int i = 0; i < count; ++i) sum = sum + hn::Abs(x[i]);
    return sum;
  }

  static HWY_INLINE void Subtract(V factor, Line x, Line from, int count) {
    for (int i = 0; i < count; ++i) from[i] = hn::NegMulAdd(factor, x[i], from[i]);
  }

  static void SwapWhere(Mask swaps, Line x, Line y, int count) {
    for (int i = 0; i < count; ++i) {
      const V first = x[i];
      x[i] = hn::IfThenElse(swaps, y[i], first);
      y[i] = hn::IfThenElse(swaps, first, y[i]);
    }
  }

  // Applies the reflector that lies below a(j, j) to the columns after it.
  static void Reflect(Matrix a, int j, V tau, int m, int n) {
    const Line reflector = a.Column(j).From(j + 1);
    for (int c = j + 1; c < n; ++c) {
      const Line column = a.Column(c).From(j + 1);
      const V factor = tau * (a(j, c) + Dot(reflector, column, m - j - 1));
      a(j, c) = a(j, c) - factor;
      Subtract(factor, reflector, column, m - j - 1);
    }
  }

  struct Scale {
    V unit;
    Mask is_in_range;
  };

  // Divides by the power of two that leaves the largest element between 1 and 2.
  static Scale Normalize(Line x, int count) {
    V largest = Number(0);
    for (int i = 0; i < count; ++i) largest = hn::Max(largest, hn::Abs(x[i]));
    const V total = SumOfSizes(x, count) * Number(4);
    const Mask is_zero = total == Number(0);
    const V unit = hn::IfThenElse(is_zero, Number(1), hn::And(largest, hn::Inf(D())));
    const V inverse = Number(1) / unit;
    for (int i = 0; i < count; ++i) x[i] = x[i] * inverse;
    return {unit, hn::And(hn::IsFinite(total), unit > Number(kTiny / kEpsilon))};
  }

  // Visits all pairs until none turns, and returns the lanes in which some still did at the end.
  template <typename Turn>
  static Mask Sweep(int n, const Turn& turn) {
    Mask moved = All();
    for (int sweep = 0; sweep < kMostSweeps && !hn::AllFalse(D(), moved); ++sweep) {
      moved = hn::Not(All());
      for (int i = 0; i < n; ++i) {
        for (int j = i + 1; j < n; ++j) moved = hn::Or(moved, turn(i, j));
      }
    }
    return moved;
  }

  // Equal values keep their order.
  template <typename Swap>
  static void Sort(Line values, int n, bool ascends, const Swap& swap_too) {
    for (int end = 1; end < n; ++end) {
      for (int j = end; j > 0; --j) {
        const Mask swaps = ascends ? values[j] < values[j - 1] : values[j] > values[j - 1];
        if (hn::AllFalse(D(), swaps)) break;
        SwapWhere(swaps, values.From(j - 1), values.From(j), 1);
        swap_too(swaps, j - 1, j);
      }
    }
  }
};

}  // namespace tilerun::library::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
