#include "targets/cpu/library/library_kernel.h"

#include "absl/strings/str_cat.h"
#include "compiler/ir/builtins.h"
#include "driver/ffi/ffi_kernel.h"
#include "targets/cpu/library/factories.h"
#include "targets/cpu/library/matrix_routine.h"
#include "targets/cpu/library/sparse_product.h"
#include "targets/cpu/products/product_kernel.h"

namespace tilerun::library {
namespace {

KernelOr MakeCustomCall(const ir::Op& op) {
  const std::string& target = op.String(ir::Attr::kCallTargetName);
  if (std::unique_ptr<LibraryKernel> product = MakeSparseProduct(op)) return product;
  if (op.attributes.Find(ir::Attr::kFfiCall) != nullptr) return ffi::MakeFfiKernel(op);
  const ir::Builtin builtin = ir::BuiltinOf(op);
  if (builtin == ir::Builtin::kRandomKey) return MakeRandomKey(op);
  if (builtin == ir::Builtin::kRoundingKey) return MakeRoundingKey(op);
  if (builtin == ir::Builtin::kTrap) return MakeTrap(op);
  if (builtin == ir::Builtin::kRaggedDot || builtin == ir::Builtin::kRaggedOuter)
    return MakeRaggedProduct(op);
  if (builtin == ir::Builtin::kWeightsProduct) return MakeWeightsProduct(op, PlainEdges(op));
  for (const auto routines : {LinearSystemRoutines(), DecompositionRoutines()}) {
    for (const MatrixRoutine& routine : routines) {
      if (routine.name == target) return MakeMatrixKernel(op, routine);
    }
  }
  return ir::OpError(absl::StatusCode::kUnimplemented, op,
                     absl::StrCat("no kernel has the name \"", target,
                                  "\"; a handler of your own needs custom_call_api_version=4"));
}

}  // namespace

absl::Status RequireOneBlasType(const ir::Op& op) {
  const ElementType type = op.shape().type;
  bool supported = RealType(type) == ElementType::kF32 || RealType(type) == ElementType::kF64;
  for (const ir::Value* operand : op.operands) supported &= operand->shape.type == type;
  if (supported) return absl::OkStatus();
  return ir::OpError(absl::StatusCode::kUnimplemented, op,
                     absl::StrCat("needs one type among f32, f64, c64 and c128, but maps ",
                                  op.operand_shape(0).ToString(), " to ", op.shape().ToString()));
}

absl::StatusOr<std::unique_ptr<LibraryKernel>> MakeLibraryKernel(const ir::Op& op) {
  switch (op.opcode) {
    case ir::Opcode::kCholesky:
      return MakeCholesky(op);
    case ir::Opcode::kConvolution:
      return MakeConvolution(op, PlainEdges(op));
    case ir::Opcode::kCustomCall:
      return MakeCustomCall(op);
    case ir::Opcode::kDotGeneral:
      return MakeDot(op, PlainEdges(op));
    case ir::Opcode::kFft:
      return MakeFft(op);
    case ir::Opcode::kSort:
      return MakeSort(op);
    case ir::Opcode::kTopK:
      return MakeTopK(op);
    case ir::Opcode::kTriangularSolve:
      return MakeTriangularSolve(op);
    default:
      return ir::OpError(absl::StatusCode::kUnimplemented, op, "has no library kernel");
  }
}

}  // namespace tilerun::library
