// The calls to jaxlib's LAPACK handlers that JAX makes for "cpu", as our own ops and kernels. Such
// a module then loads without jaxlib.
//
// JAX reads a routine's `info` only to turn a failure into NaNs, which our kernels do themselves.
// So that is zero here, as are the other results that JAX never reads.

#include <algorithm>
#include <string>
#include <utility>

#include "compiler/frontend/mlir/converters.h"
#include "compiler/frontend/mlir/sharding_rules.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {
namespace {

using ir::Attr;
using ir::Opcode;
using ir::Value;
using ir::Values;

class LapackCall {
 public:
  explicit LapackCall(SourceOp& op) : op_(op), shapes_(op.result_shapes()) {
    results_.resize(shapes_.size());
  }

  Values Finish() && {
    for (size_t i = 0; i < shapes_.size(); ++i) {
      if (results_[i] == nullptr) results_[i] = op_.builder().Splat(shapes_[i], 0);
    }
    return std::move(results_);
  }

  void Cholesky() {
    Result(0) = op_.builder().CreateOne(Opcode::kCholesky, {op_.operand(0)}, At(shapes_, 0),
                                        {{Attr::kLower, Is("uplo", 'L')}});
  }

  void TriangularSolve() {
    using enum ir::Transpose;
    const auto transpose = Is("trans_x", 'N') != 0   ? kNone
                           : Is("trans_x", 'T') != 0 ? kTranspose
                                                     : kAdjoint;
    Result(0) = op_.builder().CreateOne(Opcode::kTriangularSolve, op_.operands(), At(shapes_, 0),
                                        {{Attr::kLeftSide, Is("side", 'L')},
                                         {Attr::kLower, Is("uplo", 'L')},
                                         {Attr::kTransposeA, static_cast<int64_t>(transpose)},
                                         {Attr::kUnitDiagonal, Is("diag", 'U')}});
  }

  void Lu() {
    const Shape& pivots = At(shapes_, 1);
    Dims rows = At(shapes_, 0).dims;
    Require(rows.size() >= 2, "it needs a matrix");
    rows.pop_back();
    const Values lu =
        Call("tilerun.lu", op_.operands(), {shapes_[0], pivots, pivots.WithDims(rows)});
    Result(0) = lu[0];
    Result(1) = op_.builder().Binary(Opcode::kAdd, lu[1], op_.builder().Splat(pivots, 1));
  }

  void Qr() { Fill("tilerun.geqrf", {0, 1}); }
  void PivotedQr() { Fill("tilerun.geqp3", {0, 1, 2}); }
  void HouseholderProduct() { Fill("ProductOfElementaryHouseholderReflectors", {0}); }
  void Hessenberg() { Fill("tilerun.hessenberg", {0, 1}); }
  void Eigh() { Fill("tilerun.eigh" + Triangle(), {0, 1}); }
  void Tridiagonal() { Fill("tilerun.tridiagonal" + Triangle(), {0, 1, 2, 3}); }
  void Svd() { SvdBy("tilerun.svd"); }
  void SvdByQr() { SvdBy("tilerun.svd.qr"); }

  void MultiplyByQ() {
    Fill(std::string(Setting("left") != 0 ? "tilerun.ormqr.left" : "tilerun.ormqr.right") +
             (Setting("transpose") != 0 ? ".adjoint" : ""),
         {0});
  }

  void Schur() {
    if (Setting("mode") == 'V') return Fill("tilerun.schur.vectors", {0, 1});
    Fill("tilerun.schur", {0});
  }

  // The eigenvalues of a real matrix come as two real arrays.
  void Eig() {
    const bool is_real = !IsComplex(op_.operand(0)->shape.type);
    const size_t left = is_real ? 2 : 1;
    std::string target = "tilerun.eig";
    std::vector<Shape> shapes = {At(shapes_, 0).WithType(At(shapes_, left).type)};
    std::vector<size_t> positions = {0};
    for (const auto& [side, position] : {std::pair("left", left), {"right", left + 1}}) {
      if (Setting(std::string("compute_") + side) != 'V') continue;
      target += std::string(".") + side;
      shapes.push_back(At(shapes_, position));
      positions.push_back(position);
    }
    const Values values = Call(target, op_.operands(), shapes);
    for (size_t i = 0; i < values.size(); ++i) Result(positions[i]) = values[i];
    if (!is_real) return;
    Result(0) = op_.builder().Unary(Opcode::kReal, values[0]);
    Result(1) = op_.builder().Unary(Opcode::kImag, values[0]);
  }

  void TridiagonalSolve() { SolveTridiagonalBy("tilerun.tridiagonal_solve", 3); }
  void PerturbedTridiagonalSolve() { SolveTridiagonalBy("tilerun.tridiagonal_solve.perturbed", 0); }

 private:
  Value*& Result(size_t position) { return At(results_, position); }

  int64_t Setting(const std::string& name) const {
    const std::optional<Attribute> config = ConfigDictionary(op_);
    const std::optional<Attribute> setting = config ? config->Find(name) : std::nullopt;
    if (!setting) Invalid("it needs the attribute " + name);
    return setting->AsInt();
  }
  int64_t Is(const std::string& name, char letter) const { return Setting(name) == letter ? 1 : 0; }
  std::string Triangle() const { return Setting("uplo") == 'L' ? ".lower" : ".upper"; }

  // The kernel checks the shapes as it is loaded.
  Values Call(const std::string& target, Values operands, const std::vector<Shape>& shapes) {
    return ResultsOf(*op_.builder().Create(Opcode::kCustomCall, std::move(operands), shapes,
                                           {{Attr::kCallTargetName, target},
                                            {Attr::kBackendConfig, std::string()},
                                            {Attr::kHasSideEffect, int64_t{0}}}));
  }

  // The kernel takes the op's operands, and gives its results at these positions.
  void Fill(const std::string& target, const Dims& positions) {
    At(shapes_, positions.back());
    const Values values = Call(target, op_.operands(), ir::Pick(shapes_, positions));
    for (size_t i = 0; i < values.size(); ++i) Result(positions[i]) = values[i];
  }

  void SvdBy(const std::string& target) {
    if (Setting("mode") == 'N') return Fill(target, {1});
    Fill(target + (Setting("mode") == 'A' ? ".full" : ".thin"), {1, 2, 3});
  }

  void SolveTridiagonalBy(const std::string& target, size_t position) {
    const Values operands = {op_.operand(3), op_.operand(0), op_.operand(1), op_.operand(2)};
    Result(position) = Call(target, operands, {At(shapes_, position)})[0];
  }

  SourceOp& op_;
  const std::vector<Shape> shapes_;
  Values results_;
};

using Routine = void (LapackCall::*)();

constexpr std::pair<std::string_view, Routine> kRoutines[] = {
    {"gees", &LapackCall::Schur},
    {"geev", &LapackCall::Eig},
    {"gehrd", &LapackCall::Hessenberg},
    {"geqp3", &LapackCall::PivotedQr},
    {"geqrf", &LapackCall::Qr},
    {"gesdd", &LapackCall::Svd},
    {"gesvd", &LapackCall::SvdByQr},
    {"getrf", &LapackCall::Lu},
    {"gtsv", &LapackCall::TridiagonalSolve},
    {"heevd", &LapackCall::Eigh},
    {"hetrd", &LapackCall::Tridiagonal},
    {"orgqr", &LapackCall::HouseholderProduct},
    {"ormqr", &LapackCall::MultiplyByQ},
    {"potrf", &LapackCall::Cholesky},
    {"syevd", &LapackCall::Eigh},
    {"sytrd", &LapackCall::Tridiagonal},
    {"trsm", &LapackCall::TriangularSolve},
    {"ungqr", &LapackCall::HouseholderProduct},
    {"unmqr", &LapackCall::MultiplyByQ},
};

// The names are like "lapack_sgetrf_ffi", where the letter after the prefix is the type.
Routine FindRoutine(std::string_view target) {
  constexpr std::string_view kPrefix = "lapack_";
  constexpr std::string_view kSuffix = "_ffi";
  if (target == "tridiagonal_solve_perturbed_ffi") return &LapackCall::PerturbedTridiagonalSolve;
  if (!target.starts_with(kPrefix) || !target.ends_with(kSuffix)) return nullptr;
  target.remove_suffix(kSuffix.size());
  target.remove_prefix(std::min(kPrefix.size() + 1, target.size()));
  const auto* found =
      std::ranges::find(kRoutines, target, [](const auto& entry) { return entry.first; });
  return found == std::end(kRoutines) ? nullptr : found->second;
}

// Somebody else's call may read every result. JAX marks its own as batches, unless their shapes
// were symbolic; then only the name of the primitive tells.
bool IsJaxsOwn(SourceOp& op) {
  constexpr std::string_view kPrimitives[] = {"cholesky",
                                              "eig",
                                              "eigh",
                                              "geqp3",
                                              "geqrf",
                                              "hessenberg",
                                              "householder_product",
                                              "lu",
                                              "ormqr",
                                              "schur",
                                              "svd",
                                              "triangular_solve",
                                              "tridiagonal",
                                              "tridiagonal_solve"};
  if (BatchRank(op)) return true;
  if (op.builder().location() == nullptr) return false;
  const std::string_view scope = op.builder().location()->scope;
  return std::ranges::count(kPrimitives, scope.substr(scope.rfind('/') + 1)) > 0;
}

}  // namespace

std::optional<Values> ConvertLapackCall(SourceOp& op, std::string_view target) {
  const Routine routine = FindRoutine(target);
  if (routine == nullptr || !IsJaxsOwn(op)) return std::nullopt;
  LapackCall call(op);
  (call.*routine)();
  return std::move(call).Finish();
}

}  // namespace tilerun::frontend
