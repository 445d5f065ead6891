#include <cstdlib>

#include "compiler/ir/rewrite.h"
#include "compiler/spmd/prepare.h"

namespace tilerun::spmd {

using ir::Attr;

void MergeSlicesIntoPads(ir::Block& main) {
  ir::RewriteAll(main, [](ir::Op& op, ir::Builder& b) -> ir::Replacement {
    if (op.opcode != ir::Opcode::kSlice) return {};
    const ir::Op* pad = ir::ProducerIf(op.operands[0], ir::Opcode::kPad);
    // Only then does the result lie on the devices as the array does.
    if (pad == nullptr || pad->operand_shape(0) != op.shape()) return {};
    Dims low = pad->Ints(Attr::kEdgePaddingLow);
    Dims high(low.size());
    for (size_t d = 0; d < low.size(); ++d) {
      low[d] -= op.Ints(Attr::kStartIndices)[d];
      high[d] = -low[d];
      if (op.Ints(Attr::kStrides)[d] != 1 || pad->Ints(Attr::kInteriorPadding)[d] != 0 ||
          std::abs(low[d]) >= op.shape().dims[d]) {
        return {};
      }
    }
    return ir::ReplaceWith(b.Pad(pad->operands[0], pad->operands[1], low, high));
  });
}

}  // namespace tilerun::spmd
