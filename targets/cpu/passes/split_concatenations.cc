#include "compiler/ir/rewrite.h"
#include "compiler/ir/threshold.h"
#include "compiler/loops/lower.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

constexpr ir::Threshold<size_t> kMaxFusedParts(4, /*least=*/2);
// A tiny array is built in registers, where selecting among many parts costs little.
constexpr ir::Threshold<int64_t> kTinyElements(32);

}  // namespace

void SplitConcatenations(ir::Block& main) {
  ir::RewriteAll(main, [](ir::Op& op, ir::Builder& b) -> ir::Replacement {
    if (op.opcode != ir::Opcode::kConcatenate || op.operands.size() <= kMaxFusedParts ||
        op.shape().element_count() <= kTinyElements || !loops::CanLower(op)) {
      return {};
    }
    const int64_t along = op.Int(ir::Attr::kDimension);
    ir::Value* whole = b.CreateOne(ir::Opcode::kUndefined, {}, op.shape());
    ir::Values starts(op.shape().rank(), b.IntegerSplat({ElementType::kS64, {}}, 0));
    int64_t first = 0;
    for (ir::Value* part : op.operands) {
      // Only scalar constants are fused. This one stays an operand, so like parts share a kernel.
      const Literal start = Literal::FromValues<int64_t>({ElementType::kS64, {1}}, {{first}});
      starts[along] = b.Reshape(b.Constant(start), {});
      whole = b.DynamicUpdateSlice(whole, part, starts);
      first += part->shape.dims[along];
    }
    return ir::ReplaceWith(whole);
  });
}

}  // namespace tilerun::cpu
