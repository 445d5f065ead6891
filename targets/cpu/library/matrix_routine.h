// Linear algebra on a batch of matrices.
#pragma once

#include <algorithm>
#include <array>
#include <complex>
#include <cstddef>
#include <span>
#include <string_view>

#include "targets/cpu/library/dense/matrix.h"
#include "targets/cpu/library/factories.h"

namespace tilerun::library {

// One member of the batch. Matrices are dense and row-major.
struct MatrixProblem {
  int m = 0;  // The rows of the first operand.
  int n = 0;  // Its columns.
  int r = 0;  // The sizes of these names in the signature.
  int c = 0;
  std::array<char, 4> flags = {};
  std::array<const std::byte*, 4> operands = {};
  std::array<std::byte*, 4> results = {};

  int k() const { return std::min(m, n); }
  int64_t size() const { return int64_t{m} * n; }

  template <typename T>
  const T* operand(int index) const {
    return reinterpret_cast<const T*>(operands[index]);
  }
  template <typename T>
  T* result(int index) const {
    return reinterpret_cast<T*>(results[index]);
  }

  // Copies an operand of `count` elements to a result, to be worked on there.
  template <typename T>
  T* CopyToResult(int from, int to, int64_t count) const {
    ShareRange(count, sizeof(T) / 16.0, [&](Range part) {
      std::copy_n(operand<T>(from) + part.begin, part.size(), result<T>(to) + part.begin);
    });
    return result<T>(to);
  }
};

// Returns false if the problem has no answer; its floating-point results then become NaN.
using MatrixSolver = bool (*)(const MatrixProblem&);

// The instances of a function template, for f32, f64, c64 and c128.
// NOLINTBEGIN(bugprone-macro-parentheses): `solver` names a template.
#define TILERUN_SOLVERS(solver) \
  {solver<float>, solver<double>, solver<std::complex<float>>, solver<std::complex<double>>}
// NOLINTEND(bugprone-macro-parentheses)

// Names an algorithm of lane_solvers.h.
enum class LaneForm : uint8_t {
  kNone,
  kCholesky,
  kTriangularSolve,
  kLu,
  kQr,
  kHouseholderProduct,
  kEigh,
  kSvd
};

struct MatrixRoutine {
  std::string_view name;

  // The arrays of one problem, as in "Tmn -> Tmn Ik". Each has a type: T, its real type R, its
  // complex type C, or I for s32. Sizes are m, n and k as above, p for n - 1, r for any size up to
  // k, and c for any size. The op's arrays have the same batch dimensions before these.
  std::string_view signature;

  std::array<MatrixSolver, 4> solvers;
  std::string_view flags;  // Up to four letters for the variant, LAPACK's where it has some.
  LaneForm in_lanes = LaneForm::kNone;  // For batches of small real matrices.
  bool needs_lapack = true;
};

// INVALID_ARGUMENT if the op's shapes do not fit the signature.
KernelOr MakeMatrixKernel(const ir::Op& op, const MatrixRoutine& routine);

// The targets of custom calls, from linear_systems.cc and decompositions.cc.
std::span<const MatrixRoutine> LinearSystemRoutines();
std::span<const MatrixRoutine> DecompositionRoutines();

}  // namespace tilerun::library
