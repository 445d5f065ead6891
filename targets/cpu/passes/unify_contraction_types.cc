#include <algorithm>
#include <cmath>

#include "compiler/ir/dims.h"
#include "compiler/ir/rewrite.h"
#include "targets/cpu/engines.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using ir::Attr;
using ir::Opcode;

// The result's type, widened so that it loses no float operand's precision.
ElementType SummedType(const ir::Op& op) {
  ElementType type = op.shape().type;
  // A count of the true products stays above zero however it rounds.
  const auto is_pred = [](const ir::Value* x) { return x->shape.type == ElementType::kPred; };
  if (is_pred(op.result()) && std::ranges::all_of(op.operands, is_pred)) return ElementType::kF32;
  if (IsComplex(type)) return type;
  for (const ir::Value* operand : op.operands) {
    const ElementType own = operand->shape.type;
    if (IsComplex(own)) return own;
    if (IsFloat(own) && (!IsFloat(type) || own == ElementType::kF64)) type = own;
  }
  return IsFloat(type) && type != ElementType::kF64 ? ElementType::kF32 : type;
}

// The value that an integer was widened from, if it was.
ir::Value* Narrowest(ir::Value* x) {
  const ir::Op* convert = ir::ProducerIf(x, Opcode::kConvert);
  if (convert == nullptr) return x;
  const ElementType from = convert->operand_shape(0).type;
  const bool widens = IsInteger(from) && BitWidth(from) < BitWidth(x->shape.type) &&
                      (IsSigned(x->shape.type) || !IsSigned(from));
  return widens ? Narrowest(convert->operands[0]) : x;
}

// The library sums integers in s32, which wraps as narrower types do. Floats hold longer sums of
// narrow integers exactly, and they alone have kernels for thin groups.
ir::Value* SumIntegersInLibrary(const ir::Op& op, ir::Builder& b) {
  const bool is_dot = op.opcode == Opcode::kDotGeneral;
  if (!IsInteger(op.shape().type) || op.shape().element_count() == 0) return nullptr;
  const Shape& rhs = op.operand_shape(1);
  double bound = static_cast<double>(
      is_dot ? Product(ir::Pick(rhs.dims, op.Ints(Attr::kRhsContractingDimensions)))
             : rhs.element_count() / rhs.dims[op.Int(Attr::kKernelOutputFeatureDimension)]);
  ir::Values operands;
  for (ir::Value* operand : op.operands) {
    if (!IsInteger(operand->shape.type)) return nullptr;
    const ElementType type = operands.emplace_back(Narrowest(operand))->shape.type;
    bound = std::ldexp(bound, BitWidth(type) - IsSigned(type));
  }
  const bool is_grouped =
      !is_dot && op.Int(Attr::kFeatureGroupCount) * op.Int(Attr::kBatchGroupCount) > 1;
  const bool fits_s32 = BitWidth(op.shape().type) <= 32 || bound < 0x1p31;
  if (!fits_s32 && bound > 0x1p53) return nullptr;
  const ElementType type = is_grouped && bound <= 0x1p24 ? ElementType::kF32
                           : fits_s32                    ? ElementType::kS32
                                                         : ElementType::kF64;
  for (ir::Value*& operand : operands) operand = b.Convert(operand, type);
  ir::Value* sums = b.CreateOne(op.opcode, operands, op.shape().WithType(type), op.attributes);
  if (!IsLibraryCall(*sums->producer)) return nullptr;
  return b.Convert(b.Convert(sums, fits_s32 ? ElementType::kS32 : ElementType::kS64),
                   op.shape().type);
}

}  // namespace

void UnifyContractionTypes(ir::Block& main) {
  ir::RewriteAll(main, [](ir::Op& op, ir::Builder& b) -> ir::Replacement {
    if (const ir::OpKind kind = ir::KindOf(op.opcode);
        kind != ir::OpKind::kProduct && kind != ir::OpKind::kMatrixRoutine) {
      return {};
    }
    if (ir::Value* sums = SumIntegersInLibrary(op, b)) return ir::ReplaceWith(sums);
    const ElementType type = SummedType(op);
    for (ir::Value*& operand : op.operands) operand = b.Convert(operand, type);
    if (type == op.shape().type) return {};
    ir::Value* wide = b.CreateOne(op.opcode, op.operands, op.shape().WithType(type), op.attributes);
    return ir::ReplaceWith(b.Convert(wide, op.shape().type));
  });
}

}  // namespace tilerun::cpu
