// Which ops a fusion may hold.

#include <algorithm>
#include <bit>

#include "compiler/ir/dims.h"
#include "compiler/ir/queries.h"
#include "compiler/loops/lower.h"
#include "compiler/loops/scalar_op.h"

namespace tilerun::loops {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;
using ir::Value;

bool IsGeneratedArray(const Value* value) {
  return IsGeneratedType(RealType(value->shape.type)) && value->shape.element_count() > 0;
}

bool HasWidthOfInteger(const Value* value) {
  const auto width = static_cast<unsigned>(BitWidth(value->shape.type));
  return width > 1 && std::has_single_bit(width) && !IsComplex(value->shape.type);
}

bool IsScalarCode(const ir::Block& region) {
  return std::ranges::all_of(region.ops, [](const auto& op) {
    const bool known = op->opcode == Opcode::kConstant || ScalarOp::From(*op);
    return known && op->shape().dims.empty() && IsGeneratedType(op->shape().type);
  });
}

// A kernel moves complex numbers, and sums them and their products. Other arithmetic must be
// written on their parts.
bool HasLowerableCombiner(const Op& op) {
  const ir::Block& region = op.regions[0];
  if (std::ranges::none_of(op.results, [](const auto& x) { return IsComplex(x->shape.type); }))
    return IsScalarCode(region);
  const std::optional<Opcode> combine = SoleBinaryOp(region);
  if (op.opcode == Opcode::kScatter && region.results == ir::Values{region.argument(1)})
    return true;
  return combine == Opcode::kAdd || (combine == Opcode::kMultiply &&
                                     (op.opcode == Opcode::kScatter || op.opcode == Opcode::kScan));
}

}  // namespace

bool CanLower(const Op& op) {
  if (!std::ranges::all_of(op.operands, IsGeneratedArray) ||
      !std::ranges::all_of(ir::ResultsOf(op), IsGeneratedArray)) {
    return false;
  }
  switch (op.opcode) {
    case Opcode::kConstant:
      return op.shape().dims.empty();
    case Opcode::kBroadcastInDim:
    case Opcode::kComplex:
    case Opcode::kConcatenate:
    case Opcode::kDynamicSlice:
    case Opcode::kDynamicUpdateSlice:
    case Opcode::kPad:
    case Opcode::kReshape:
    case Opcode::kReverse:
    case Opcode::kSelect:
    case Opcode::kSlice:
    case Opcode::kTranspose:
      return true;
    case Opcode::kBitcastConvert:
      return ScalarOp::From(op) ||
             (HasWidthOfInteger(op.result()) && HasWidthOfInteger(op.operands[0]));
    case Opcode::kIota:
      return !IsComplex(op.shape().type);
    case Opcode::kImag:
    case Opcode::kReal:
      return IsComplex(op.operand_shape(0).type) || ScalarOp::From(op);
    case Opcode::kGather:
      return !ir::Contains(op.Ints(Attr::kSliceSizes), 0);
    case Opcode::kDotGeneral:
      return op.operand_shape(0).type == op.shape().type &&
             op.operand_shape(1).type == op.shape().type;
    case Opcode::kScan:
      return op.shape().dims[op.Int(Attr::kDimension)] > 1 && HasLowerableCombiner(op);
    case Opcode::kReduce:
    case Opcode::kReduceWindow:
    case Opcode::kScatter:
      return HasLowerableCombiner(op);
    default:
      return ScalarOp::From(op).has_value();
  }
}

bool MustBeRoot(const Op& op) {
  return op.opcode == Opcode::kDynamicUpdateSlice || op.opcode == Opcode::kScatter ||
         op.opcode == Opcode::kScan;
}

}  // namespace tilerun::loops
