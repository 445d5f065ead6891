#include "targets/cpu/blocks/op_layouts.h"

#include "compiler/ir/dot.h"
#include "compiler/loops/lower.h"

namespace tilerun::cpu {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;
using ir::Value;

void Spread(const Layout& parts, const Dims& dims, Layout& layout) {
  for (size_t i = 0; i < dims.size(); ++i) layout[dims[i]] = parts[i];
}

// Those of the operands, given the result's. Dimensions that the op folds get no labels.
std::optional<Layouts> KeptLayouts(const Op& op, const Layout& result) {
  Layouts layouts;
  for (const Value* operand : op.operands) layouts.push_back(Unlabelled(operand->shape.dims));
  if (op.opcode == Opcode::kBroadcastInDim) {
    for (size_t d = 0; d < layouts[0].size(); ++d) {
      if (!layouts[0][d].empty()) layouts[0][d] = result[op.Ints(Attr::kBroadcastDimensions)[d]];
    }
  } else if (op.opcode == Opcode::kReshape) {
    const std::optional<Layout> before = Reshaped(result, op.operand_shape(0).dims);
    if (!before) return std::nullopt;
    layouts[0] = *before;
  } else if (op.opcode == Opcode::kTranspose) {
    Spread(result, op.Ints(Attr::kPermutation), layouts[0]);
  } else if (op.opcode == Opcode::kReduce) {
    Spread(result, ir::OtherDims(op.operand_shape(0).rank(), op.Ints(Attr::kDimensions)),
           layouts[0]);
  } else if (op.opcode == Opcode::kDotGeneral) {
    auto free = result.begin() + std::ssize(op.Ints(Attr::kLhsBatchingDimensions));
    for (const int side : {0, 1}) {
      const ir::DotSide dims = ir::SideOf(op, side);
      Spread(result, dims.batching, layouts[side]);
      for (const int64_t d : dims.free) layouts[side][d] = *free++;
    }
  } else {
    for (Layout& layout : layouts) {
      if (!layout.empty()) layout = result;
    }
  }
  return layouts;
}

}  // namespace

bool IsPointwise(const Op& op) {
  return (ir::IsElementwise(op.opcode) || op.opcode == Opcode::kBroadcastInDim ||
          op.opcode == Opcode::kReshape || op.opcode == Opcode::kTranspose ||
          (op.opcode == Opcode::kBitcastConvert && op.shape().dims == op.operand_shape(0).dims)) &&
         loops::CanLower(op) && !IsComplex(op.shape().type) && !IsComplex(op.operand_shape(0).type);
}

std::optional<Layout> ResultLayout(const Op& op, int operand, const Layout& layout, Part& cut) {
  Layout result = Unlabelled(op.shape().dims);
  if (op.opcode == Opcode::kReshape) return Reshaped(layout, op.shape().dims, &cut);
  if (op.opcode == Opcode::kTranspose) return ir::Pick(layout, op.Ints(Attr::kPermutation));
  if (op.opcode == Opcode::kReduce) {
    return ir::Pick(layout, ir::OtherDims(std::ssize(layout), op.Ints(Attr::kDimensions)));
  }
  if (op.opcode == Opcode::kBroadcastInDim) {
    for (size_t d = 0; d < layout.size(); ++d) {
      if (!layout[d].empty()) result[op.Ints(Attr::kBroadcastDimensions)[d]] = layout[d];
    }
  } else if (op.opcode == Opcode::kDotGeneral) {
    const ir::DotSide dims = ir::SideOf(op, operand);
    const int64_t free =
        operand == 0 ? std::ssize(dims.batching) : op.shape().rank() - std::ssize(dims.free);
    Spread(ir::Pick(layout, dims.batching), ir::Sequence(std::ssize(dims.batching)), result);
    Spread(ir::Pick(layout, dims.free), ir::Sequence(std::ssize(dims.free), free), result);
  } else {
    return layout;
  }
  return result;
}

Dims FoldedDims(const Op& op, int operand) {
  if (op.opcode == Opcode::kDotGeneral) return op.Ints(ir::kDotSummed[operand]);
  return op.opcode == Opcode::kReduce && operand == 0 ? op.Ints(Attr::kDimensions) : Dims();
}

std::optional<Layouts> OperandLayouts(const Op& op, const Layout& result, const Layout& folded) {
  std::optional<Layouts> layouts = KeptLayouts(op, result);
  for (int i = 0; layouts && !folded.empty() && i < std::ssize(*layouts); ++i) {
    Spread(folded, FoldedDims(op, i), (*layouts)[i]);
  }
  return layouts;
}

}  // namespace tilerun::cpu
