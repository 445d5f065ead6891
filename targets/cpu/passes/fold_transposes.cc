#include "compiler/ir/rewrite.h"
#include "compiler/ir/uses.h"
#include "targets/cpu/engines.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {

void FoldTransposes(ir::Block& main) {
  const ir::Uses uses(main);
  ir::RewriteBlock(main, [&](ir::Op& op, ir::Builder&) -> ir::Replacement {
    for (ir::Block& region : op.regions) FoldTransposes(region);
    if (op.opcode != ir::Opcode::kTranspose || uses.SoleUser(op.operands[0]) != &op) return {};
    ir::Op* dot = ir::ProducerIf(op.operands[0], ir::Opcode::kDotGeneral);
    if (dot == nullptr || dot->attributes.Find(ir::Attr::kPermutation) != nullptr ||
        !IsLibraryCall(*dot)) {
      return {};
    }
    dot->attributes.Set(ir::Attr::kPermutation, op.Ints(ir::Attr::kPermutation));
    dot->result()->shape = op.shape();
    return ir::ReplaceWith(dot->result());
  });
}

}  // namespace tilerun::cpu
