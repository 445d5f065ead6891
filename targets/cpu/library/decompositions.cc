// The orthogonal and spectral decompositions, as tilerun/_extensions/linalg.py calls for them.
// Results are those of JAX's primitives of the same names.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/scratch.h"
#include "targets/cpu/library/dense/reflectors.h"
#include "targets/cpu/library/dense/spectra.h"
#include "targets/cpu/library/lapack.h"
#include "targets/cpu/library/matrix_routine.h"

namespace tilerun::library {
namespace {

using lapack::Call;
using lapack::kRowMajor;

// LAPACK is as quick on smaller matrices, which threads cannot share.
constexpr int kLeastSharedSide = 64;

// On other input, LAPACK's iterations may print complaints or never end.
template <typename T>
bool IsFinite(const MatrixProblem& p) {
  return std::all_of(p.operand<T>(0), p.operand<T>(0) + p.size(), [](T x) {
    return std::isfinite(std::real(x)) && std::isfinite(std::imag(x));
  });
}

// The first operand, for a routine that destroys it.
template <typename T>
struct WorkingCopy : Scratch<T> {
  explicit WorkingCopy(const MatrixProblem& p) : Scratch<T>(p.size()) {
    std::copy_n(p.operand<T>(0), p.size(), this->data());
  }
};

template <typename T>
bool Qr(const MatrixProblem& p) {
  const auto a = Matrix<T>::Of(p.CopyToResult<T>(0, 0, p.size()), p.m, p.n);
  FactorQr(a, p.result<T>(1));
  return true;
}

template <typename T>
bool PivotedQr(const MatrixProblem& p) {
  T* a = p.CopyToResult<T>(0, 0, p.size());
  int* columns = p.CopyToResult<int>(1, 1, p.n);
  if (p.k() == 0) std::iota(columns, columns + p.n, 1);
  return p.k() == 0 || Call<T, "geqp3">(kRowMajor, p.m, p.n, a, p.n, columns, p.result<T>(2)) == 0;
}

template <typename T>
Matrix<T> PackedReflections(const MatrixProblem& p) {
  return Matrix<T>::Of(p.operand<T>(0), p.m, p.n).Columns({0, p.r});
}

template <typename T>
bool HouseholderProduct(const MatrixProblem& p) {
  ExpandQ(PackedReflections<T>(p), p.operand<T>(1), Matrix<T>::Of(p.result<T>(0), p.m, p.k()));
  return true;
}

// Flags: L or R for the side of Q, and T to take its adjoint.
template <typename T>
bool MultiplyByQ(const MatrixProblem& p) {
  T* c = p.CopyToResult<T>(2, 0, int64_t{p.m} * p.c);
  const Reflectors<T> q(PackedReflections<T>(p), p.operand<T>(1));
  const bool adjoint = p.flags[1] == 'T';
  if (p.flags[0] == 'L') {
    q.Multiply(Matrix<T>::Of(c, p.m, p.c), adjoint);
  } else {
    q.Multiply(Matrix<T>::Of(c, p.c, p.m).Adjoint(), !adjoint);
  }
  return true;
}

// Flags: L or U for the triangle that is read.
template <typename T>
bool Eigh(const MatrixProblem& p) {
  const auto whole = Matrix<T>::Of(p.operand<T>(0), p.n, p.n);
  const Matrix<T> lower = p.flags[0] == 'L' ? whole : whole.Adjoint();
  if (p.n >= kLeastSharedSide && IsWellScaled(lower, /*is_hermitian=*/true) &&
      FindEigenpairs(lower, p.result<RealOf<T>>(1), Matrix<T>::Of(p.result<T>(0), p.n, p.n))) {
    return true;
  }
  T* a = p.CopyToResult<T>(0, 0, p.size());
  return p.n == 0 || Call<T, "syevd", "heevd">(kRowMajor, 'V', p.flags[0], p.n, a, p.n,
                                               p.result<RealOf<T>>(1)) == 0;
}

// For a real matrix, LAPACK gives two conjugate eigenvectors as the real and imaginary parts of the
// first.
template <typename T>
void UnpackEigenvectors(int64_t n, const T* imaginary, const T* packed, std::complex<T>* vectors) {
  for (int64_t i = 0; i < n; ++i, packed += n, vectors += n) {
    for (int64_t j = 0; j < n; ++j) {
      vectors[j] = packed[j];
      if (imaginary[j] == 0 || j + 1 == n) continue;
      vectors[j].imag(packed[j + 1]);
      vectors[j + 1] = std::conj(vectors[j]);
      ++j;
    }
  }
}

// Flags: V or N, for the left vectors and then for the right ones.
template <typename T>
bool Eig(const MatrixProblem& p) {
  using Complex = std::complex<RealOf<T>>;
  if (p.n == 0) return true;
  if (!IsFinite<T>(p)) return false;
  const WorkingCopy<T> a(p);
  auto* values = p.result<Complex>(0);
  auto* left = p.flags[0] == 'V' ? p.result<Complex>(1) : nullptr;
  auto* right = p.flags[1] == 'V' ? p.result<Complex>(left == nullptr ? 1 : 2) : nullptr;
  if constexpr (kIsComplex<T>) {
    return Call<T, "geev">(kRowMajor, p.flags[0], p.flags[1], p.n, a.data(), p.n, values, left, p.n,
                           right, p.n) == 0;
  } else {
    const Scratch<T> real(p.n);
    const Scratch<T> imaginary(p.n);
    const Scratch<T> packed_left(left == nullptr ? 0 : p.size());
    const Scratch<T> packed_right(right == nullptr ? 0 : p.size());
    if (Call<T, "geev">(kRowMajor, p.flags[0], p.flags[1], p.n, a.data(), p.n, real.data(),
                        imaginary.data(), packed_left.data(), p.n, packed_right.data(), p.n) != 0) {
      return false;
    }
    for (int i = 0; i < p.n; ++i) values[i] = {real[i], imaginary[i]};
    if (left != nullptr) UnpackEigenvectors(p.n, imaginary.data(), packed_left.data(), left);
    if (right != nullptr) UnpackEigenvectors(p.n, imaginary.data(), packed_right.data(), right);
    return true;
  }
}

// Flags: V or N for the vectors.
template <typename T>
bool Schur(const MatrixProblem& p) {
  if (p.n == 0) return true;
  T* a = p.CopyToResult<T>(0, 0, p.size());
  const Scratch<T> values(2 * int64_t{p.n});
  int selected = 0;
  const auto call = [&](auto... value_arrays) {
    return Call<T, "gees">(kRowMajor, p.flags[0], 'N', static_cast<void*>(nullptr), p.n, a, p.n,
                           &selected, value_arrays..., p.result<T>(1), p.n) == 0;
  };
  if constexpr (kIsComplex<T>) {
    return call(values.data());
  } else {
    return call(values.data(), &values[p.n]);
  }
}

// Flags: A, S or N for all the vectors, k of them or none; then Q for QR iteration in place of
// divide and conquer.
template <typename T>
bool Svd(const MatrixProblem& p) {
  const char job = p.flags[0];
  auto* values = p.result<RealOf<T>>(0);
  T* u = p.result<T>(1);
  T* vt = p.result<T>(2);
  const auto vector_count = [&](int side) { return job == 'N' ? 0 : job == 'A' ? side : p.k(); };
  const auto whole = Matrix<T>::Of(p.operand<T>(0), p.m, p.n);
  const auto left = Matrix<T>::Of(u, p.m, vector_count(p.m));
  const Matrix<T> right = Matrix<T>::Of(vt, vector_count(p.n), p.n).Transposed();
  if (p.k() == 0) {
    Fill(left, 1);
    Fill(right, 1);
    return true;
  }
  if (p.flags[1] != 'Q' && p.size() >= int64_t{kLeastSharedSide} * kLeastSharedSide && p.k() > 1 &&
      IsWellScaled(whole, /*is_hermitian=*/false)) {
    return p.m >= p.n ? FindSingularValues(whole, values, left, right)
                      : FindSingularValues(whole.Transposed(), values, right, left);
  }
  if (!IsFinite<T>(p)) return false;
  const WorkingCopy<T> a(p);
  const int u_columns = job == 'A' ? p.m : p.k();
  if (p.flags[1] != 'Q') {
    return Call<T, "gesdd">(kRowMajor, job, p.m, p.n, a.data(), p.n, values, u, u_columns, vt,
                            p.n) == 0;
  }
  const Scratch<RealOf<T>> unconverged(p.k());
  return Call<T, "gesvd">(kRowMajor, job, job, p.m, p.n, a.data(), p.n, values, u, u_columns, vt,
                          p.n, unconverged.data()) == 0;
}

template <typename T>
bool Hessenberg(const MatrixProblem& p) {
  T* a = p.CopyToResult<T>(0, 0, p.size());
  return Call<T, "gehrd">(kRowMajor, p.n, 1, p.n, a, p.n, p.result<T>(1)) == 0;
}

// Flags: L or U for the triangle that is read and written.
template <typename T>
bool Tridiagonal(const MatrixProblem& p) {
  T* a = p.CopyToResult<T>(0, 0, p.size());
  return Call<T, "sytrd", "hetrd">(kRowMajor, p.flags[0], p.n, a, p.n, p.result<RealOf<T>>(1),
                                   p.result<RealOf<T>>(2), p.result<T>(3)) == 0;
}

constexpr MatrixRoutine kRoutines[] = {
    // JAX emits this for every platform that it does not know.
    {"ProductOfElementaryHouseholderReflectors", "Tmn Tr -> Tmk",
     TILERUN_SOLVERS(HouseholderProduct), "", LaneForm::kHouseholderProduct,
     /*needs_lapack=*/false},

    {"tilerun.geqrf", "Tmn -> Tmn Tk", TILERUN_SOLVERS(Qr), "", LaneForm::kQr,
     /*needs_lapack=*/false},
    {"tilerun.geqp3", "Tmn In -> Tmn In Tk", TILERUN_SOLVERS(PivotedQr)},
    {"tilerun.ormqr.left", "Tmn Tr Tmc -> Tmc", TILERUN_SOLVERS(MultiplyByQ), "LN", LaneForm::kNone,
     /*needs_lapack=*/false},
    {"tilerun.ormqr.left.adjoint", "Tmn Tr Tmc -> Tmc", TILERUN_SOLVERS(MultiplyByQ), "LT",
     LaneForm::kNone, /*needs_lapack=*/false},
    {"tilerun.ormqr.right", "Tmn Tr Tcm -> Tcm", TILERUN_SOLVERS(MultiplyByQ), "RN",
     LaneForm::kNone, /*needs_lapack=*/false},
    {"tilerun.ormqr.right.adjoint", "Tmn Tr Tcm -> Tcm", TILERUN_SOLVERS(MultiplyByQ), "RT",
     LaneForm::kNone, /*needs_lapack=*/false},
    {"tilerun.eigh.lower", "Tnn -> Tnn Rn", TILERUN_SOLVERS(Eigh), "L", LaneForm::kEigh},
    {"tilerun.eigh.upper", "Tnn -> Tnn Rn", TILERUN_SOLVERS(Eigh), "U", LaneForm::kEigh},
    {"tilerun.eig", "Tnn -> Cn", TILERUN_SOLVERS(Eig), "NN"},
    {"tilerun.eig.left", "Tnn -> Cn Cnn", TILERUN_SOLVERS(Eig), "VN"},
    {"tilerun.eig.right", "Tnn -> Cn Cnn", TILERUN_SOLVERS(Eig), "NV"},
    {"tilerun.eig.left.right", "Tnn -> Cn Cnn Cnn", TILERUN_SOLVERS(Eig), "VV"},
    {"tilerun.schur", "Tnn -> Tnn", TILERUN_SOLVERS(Schur), "N"},
    {"tilerun.schur.vectors", "Tnn -> Tnn Tnn", TILERUN_SOLVERS(Schur), "V"},
    {"tilerun.svd", "Tmn -> Rk", TILERUN_SOLVERS(Svd), "N", LaneForm::kSvd},
    {"tilerun.svd.thin", "Tmn -> Rk Tmk Tkn", TILERUN_SOLVERS(Svd), "S", LaneForm::kSvd},
    {"tilerun.svd.full", "Tmn -> Rk Tmm Tnn", TILERUN_SOLVERS(Svd), "A", LaneForm::kSvd},
    {"tilerun.svd.qr", "Tmn -> Rk", TILERUN_SOLVERS(Svd), "NQ"},
    {"tilerun.svd.qr.thin", "Tmn -> Rk Tmk Tkn", TILERUN_SOLVERS(Svd), "SQ"},
    {"tilerun.svd.qr.full", "Tmn -> Rk Tmm Tnn", TILERUN_SOLVERS(Svd), "AQ"},
    {"tilerun.hessenberg", "Tnn -> Tnn Tp", TILERUN_SOLVERS(Hessenberg)},
    {"tilerun.tridiagonal.lower", "Tnn -> Tnn Rn Rp Tp", TILERUN_SOLVERS(Tridiagonal), "L"},
    {"tilerun.tridiagonal.upper", "Tnn -> Tnn Rn Rp Tp", TILERUN_SOLVERS(Tridiagonal), "U"},
};

}  // namespace

std::span<const MatrixRoutine> DecompositionRoutines() { return kRoutines; }

}  // namespace tilerun::library
