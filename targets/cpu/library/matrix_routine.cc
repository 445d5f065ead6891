#include "targets/cpu/library/matrix_routine.h"

#include <limits>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "targets/cpu/library/lane_solvers.h"
#include "targets/cpu/library/lapack.h"
#include "targets/cpu/library/ranges.h"

namespace tilerun::library {
namespace {

using Sizes = std::map<char, int64_t>;

// OpenBLAS has work space for a fixed number of callers.
constexpr int64_t kMostLapackTasks = 32;

// LAPACK counts elements in an int, and its work space takes up to about five squares of k.
constexpr int64_t kMaxElements = std::numeric_limits<int>::max();
constexpr int64_t kMaxK = 20'000;

ElementType TypeOf(char letter, ElementType type) {
  const bool is_single = RealType(type) == ElementType::kF32;
  if (letter == 'C') return is_single ? ElementType::kC64 : ElementType::kC128;
  if (letter == 'I') return ElementType::kS32;
  return letter == 'R' ? RealType(type) : type;
}

// Whether the shapes fit one side of a signature. Sizes that are still open are taken from them.
bool Fit(const std::string& patterns, const std::vector<Shape>& shapes, const Shape& batch,
         Sizes& sizes) {
  const std::vector<std::string> words = absl::StrSplit(patterns, ' ');
  if (words.size() != shapes.size()) return false;
  for (size_t i = 0; i < words.size(); ++i) {
    if (shapes[i].rank() != batch.rank() + std::ssize(words[i]) - 1) return false;
    Shape expected = batch.WithType(TypeOf(words[i][0], batch.type));
    for (const char letter : words[i].substr(1)) {
      expected.dims.push_back(sizes.emplace(letter, shapes[i].dims[expected.rank()]).first->second);
    }
    if (shapes[i] != expected) return false;
  }
  return true;
}

std::string Describe(const std::vector<Shape>& shapes) {
  return absl::StrJoin(shapes, " ",
                       [](std::string* out, const Shape& shape) { *out += shape.ToString(); });
}

bool Iterates(LaneForm form) { return form == LaneForm::kEigh || form == LaneForm::kSvd; }

// Beyond this, a matrix fills vectors well enough by itself. QR's many short sums do so last.
int MostRowsInLanes(LaneForm form, int64_t count) {
  const bool reflects = form == LaneForm::kQr || form == LaneForm::kHouseholderProduct;
  return reflects && count >= 16 ? 64 : 32;
}

// Nothing unless the batch is large enough to pay for whole vectors.
LaneSolver LaneSolverFor(LaneForm form, const Shape& batch, const MatrixProblem& problem) {
  const bool needs_more_vectors =
      form == LaneForm::kSvd && problem.flags[0] == 'A' && problem.m != problem.n;
  if (form == LaneForm::kNone || IsComplex(batch.type) || problem.k() == 0 || needs_more_vectors ||
      std::max({problem.m, problem.n, problem.c}) > MostRowsInLanes(form, batch.element_count())) {
    return {};
  }
  const LaneSolver solver = BestLaneSolver(form, batch.type);
  // Jacobi's rotations are several times LAPACK's work.
  const bool iterates = Iterates(form);
  const int64_t least = iterates ? 8 + problem.k() / 2 : 4;
  const bool pays =
      solver.lanes >= (iterates && problem.k() > 8 ? 4 : 2) && batch.element_count() >= least;
  return pays ? solver : LaneSolver();
}

class MatrixKernel final : public LibraryKernel {
 public:
  MatrixKernel(const ir::Op& op, int64_t batch, MatrixSolver solver, const MatrixRoutine& routine,
               LaneSolver in_lanes, const MatrixProblem& problem)
      : op_(op), batch_(batch), solver_(solver), in_lanes_(in_lanes), problems_{problem} {
    if (batch == 0) return;
    const LaneForm form = routine.in_lanes;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      problems_.operand_elements.at(i) = op.operand_shape(i).element_count() / batch;
      operand_bytes_.push_back(op.operand_shape(i).byte_size() / batch);
    }
    for (const auto& x : op.results) {
      problems_.result_elements.at(x->index) = x->shape.element_count() / batch;
      problems_.result_is_s32.at(x->index) = x->shape.type == ElementType::kS32;
      result_bytes_.push_back(x->shape.byte_size() / batch);
    }
    const double work =
        static_cast<double>(problem.size()) * (problem.k() + problem.c) * (Iterates(form) ? 20 : 1);
    const double cycles =
        in_lanes.lanes > 0 ? static_cast<double>(problem.size()) + work / (problem.k() > 8 ? 8 : 2)
                           : (problem.k() > 8 || Iterates(form) ? 1000 : 50) + work;
    const int64_t threads = UsefulThreads(cycles * static_cast<double>(batch));
    tasks_ = threads == 1 ? 1 : std::min(CeilDiv(batch, AtOnce()), 4 * threads);
    if (routine.needs_lapack) tasks_ = std::min(tasks_, kMostLapackTasks);
  }

  absl::Status Run(const RunInfo&, Operands operands, Results results) const override {
    ParallelFor(tasks_, [&](int64_t task) {
      const Range range = PartOf(batch_, tasks_, task, AtOnce());
      ProblemsInLanes some = problems_;
      const auto move_to = [&](int64_t b) {
        for (size_t i = 0; i < operands.size(); ++i)
          some.first.operands[i] = operands[i] + b * operand_bytes_[i];
        for (size_t i = 0; i < results.size(); ++i)
          some.first.results[i] = results[i] + b * result_bytes_[i];
      };
      for (int64_t first = range.begin; first < range.end; first += AtOnce()) {
        move_to(first);
        some.count = std::min(AtOnce(), range.end - first);
        const uint32_t left = in_lanes_.lanes > 0 ? in_lanes_.solve(some) : 1;
        for (int64_t i = 0; i < some.count && left != 0; ++i) {
          if ((left >> i & 1) == 0) continue;
          move_to(first + i);
          if (!solver_(some.first)) FillWithNan(some.first);
        }
      }
    });
    return absl::OkStatus();
  }

 private:
  int64_t AtOnce() const { return std::max<int64_t>(in_lanes_.lanes, 1); }

  void FillWithNan(const MatrixProblem& problem) const {
    for (int i = 0; i < std::ssize(result_bytes_); ++i) {
      const ElementType type = RealType(op_.result(i)->shape.type);
      const int64_t count = result_bytes_[i] / ByteWidth(type);
      if (type == ElementType::kF32) {
        std::fill_n(problem.result<float>(i), count, std::numeric_limits<float>::quiet_NaN());
      } else if (type == ElementType::kF64) {
        std::fill_n(problem.result<double>(i), count, std::numeric_limits<double>::quiet_NaN());
      }
    }
  }

  const ir::Op& op_;
  const int64_t batch_;
  const MatrixSolver solver_;
  const LaneSolver in_lanes_;
  ProblemsInLanes problems_;
  Dims operand_bytes_, result_bytes_;  // For one problem.
  int64_t tasks_ = 0;
};

}  // namespace

KernelOr MakeMatrixKernel(const ir::Op& op, const MatrixRoutine& routine) {
  const std::vector<Shape> operands = ir::ShapesOf(op.operands);
  const std::vector<Shape> results = ir::ShapesOf(ir::ResultsOf(op));
  const auto error = [&](absl::StatusCode code, const std::string& message) {
    return ir::OpError(code, op,
                       absl::StrCat(std::string(routine.name), " ", message, ", but got ",
                                    Describe(operands), " -> ", Describe(results)));
  };
  const std::string signature(routine.signature);
  const auto misfit = [&] {
    return error(absl::StatusCode::kInvalidArgument, "needs a batch of " + signature);
  };
  if (operands.empty() || operands[0].rank() < 2) return misfit();

  const auto& [type, dims] = operands[0];
  const Shape batch = {type, Dims(dims.begin(), dims.end() - 2)};
  const int64_t m = dims.end()[-2];
  const int64_t n = dims.back();
  Sizes sizes = {{'m', m}, {'n', n}, {'k', std::min(m, n)}, {'p', n - 1}};
  const std::pair<std::string, std::string> sides = absl::StrSplit(signature, " -> ");
  if (!Fit(sides.first, operands, batch, sizes) || !Fit(sides.second, results, batch, sizes) ||
      sizes['r'] > sizes['k']) {
    return misfit();
  }
  if (RealType(type) != ElementType::kF32 && RealType(type) != ElementType::kF64) {
    return error(absl::StatusCode::kUnimplemented, "needs f32, f64, c64 or c128");
  }
  if (std::max({m, n, sizes['c'], m * n, m * sizes['c']}) > kMaxElements ||
      (sizes['k'] > kMaxK && routine.needs_lapack)) {
    return error(absl::StatusCode::kUnimplemented, "needs sizes that 32-bit LAPACK can count");
  }

  MatrixProblem problem = {.m = static_cast<int>(m),
                           .n = static_cast<int>(n),
                           .r = static_cast<int>(sizes['r']),
                           .c = static_cast<int>(sizes['c'])};
  routine.flags.copy(problem.flags.data(), problem.flags.size());
  if (const absl::Status loaded = routine.needs_lapack ? LoadLapack() : absl::OkStatus();
      !loaded.ok()) {
    return ir::OpError(loaded.code(), op, std::string(loaded.message()));
  }
  const int index = (IsComplex(type) ? 2 : 0) + (RealType(type) == ElementType::kF64 ? 1 : 0);
  return std::make_unique<MatrixKernel>(op, batch.element_count(), routine.solvers[index], routine,
                                        LaneSolverFor(routine.in_lanes, batch, problem), problem);
}

}  // namespace tilerun::library
