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
  return IsGeneratedType(value->shape.type) && value->shape.element_count() > 0;
}

bool HasWidthOfInteger(const Value* value) {
  const auto width = static_cast<unsigned>(BitWidth(value->shape.type));
  return width > 1 && std::has_single_bit(width);
}

bool IsScalarCode(const ir::Block& region) {
  return std::ranges::all_of(region.ops, [](const auto& op) {
    const bool known = op->opcode == Opcode::kConstant || ScalarOp::From(*op);
    return known && op->shape().dims.empty() && IsGeneratedType(op->shape().type);
  });
}

// Whether the op only moves or adds the elements of complex arrays, by indices. A kernel does that
// to each part in turn, where the arrays lie, so that it costs no more than the elements it
// touches.
bool IndexesPairs(const Op& op) {
  if (op.results.size() != 1 || !IsComplex(op.shape().type)) return false;
  if (op.opcode == Opcode::kScatter) {
    const ir::Block& combiner = op.regions[0];
    return combiner.results[0] == combiner.argument(1) || SoleBinaryOp(combiner) == Opcode::kAdd;
  }
  return op.opcode == Opcode::kDynamicSlice || op.opcode == Opcode::kDynamicUpdateSlice ||
         op.opcode == Opcode::kGather;
}

}  // namespace

bool CanLower(const Op& op) {
  if (IndexesPairs(op)) {
    const auto suits = [](const Value* x) {
      return IsGeneratedArray(x) || (IsComplex(x->shape.type) && x->shape.element_count() > 0);
    };
    return suits(op.result()) && std::ranges::all_of(op.operands, suits);
  }
  if (op.opcode == Opcode::kComplex) return IsGeneratedArray(op.operands[0]);
  if (op.opcode == Opcode::kReal || op.opcode == Opcode::kImag)
    return IsGeneratedArray(op.result());
  if (!std::ranges::all_of(op.operands, IsGeneratedArray) ||
      !std::ranges::all_of(ir::ResultsOf(op), IsGeneratedArray)) {
    return false;
  }
  switch (op.opcode) {
    case Opcode::kConstant:
      return op.shape().dims.empty();
    case Opcode::kBroadcastInDim:
    case Opcode::kConcatenate:
    case Opcode::kDynamicSlice:
    case Opcode::kDynamicUpdateSlice:
    case Opcode::kIota:
    case Opcode::kPad:
    case Opcode::kReshape:
    case Opcode::kReverse:
    case Opcode::kSlice:
    case Opcode::kTranspose:
      return true;
    case Opcode::kBitcastConvert:
      return ScalarOp::From(op) ||
             (HasWidthOfInteger(op.result()) && HasWidthOfInteger(op.operands[0]));
    case Opcode::kGather:
      return !ir::Contains(op.Ints(Attr::kSliceSizes), 0);
    case Opcode::kDotGeneral:
      return op.operand_shape(0).type == op.shape().type &&
             op.operand_shape(1).type == op.shape().type;
    case Opcode::kScan:
      return op.shape().dims[op.Int(Attr::kDimension)] > 1 && IsScalarCode(op.regions[0]);
    case Opcode::kReduce:
    case Opcode::kReduceWindow:
    case Opcode::kScatter:
      return IsScalarCode(op.regions[0]);
    default:
      return ScalarOp::From(op).has_value();
  }
}

bool MustBeRoot(const Op& op) {
  return op.opcode == Opcode::kDynamicUpdateSlice || op.opcode == Opcode::kScatter ||
         op.opcode == Opcode::kScan || op.opcode == Opcode::kComplex || IndexesPairs(op);
}

}  // namespace tilerun::loops
