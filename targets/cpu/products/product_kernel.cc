#include "targets/cpu/products/product_kernel.h"

#include <algorithm>

namespace tilerun::library {

Edges PlainEdges(const ir::Op& op) {
  Edges edges = {};
  for (size_t i = 0; i < std::min<size_t>(op.operands.size(), 2); ++i) {
    edges.types[i] = op.operand_shape(i).type;
    edges.strides[i] = RowMajorStrides(op.operand_shape(i).dims);
  }
  return edges;
}

absl::Status RequireOneSummedType(const ir::Op& op) {
  const auto is_s32 = [](const ir::Value* x) { return x->shape.type == ElementType::kS32; };
  return is_s32(op.result()) && std::ranges::all_of(op.operands, is_s32) ? absl::OkStatus()
                                                                         : RequireOneBlasType(op);
}

}  // namespace tilerun::library
