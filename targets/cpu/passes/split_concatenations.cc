#include <algorithm>
#include <numeric>

#include "compiler/ir/rewrite.h"
#include "compiler/ir/threshold.h"
#include "compiler/loops/lower.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

constexpr ir::Threshold<size_t> kMaxFusedParts(4, /*least=*/2);
// A tiny array is built in registers, where selecting among many parts costs little.
constexpr ir::Threshold<int64_t> kTinyElements(32);

// With fewer rows, a transpose would have no whole vectors to work on.
constexpr ir::Threshold<int64_t> kLeastRowsOfColumns(64, /*least=*/2);

ir::Value* WriteOneByOne(ir::Builder& b, const ir::Values& parts, int64_t along) {
  Shape shape = parts[0]->shape;
  shape.dims[along] = 0;
  for (const ir::Value* part : parts) shape.dims[along] += part->shape.dims[along];
  ir::Value* whole = b.CreateOne(ir::Opcode::kUndefined, {}, shape);
  ir::Values starts(shape.rank(), b.IntegerSplat({ElementType::kS64, {}}, 0));
  int64_t first = 0;
  for (ir::Value* part : parts) {
    // Only scalar constants are fused. This one stays an operand, so like parts share a kernel.
    const Literal start = Literal::FromValues<int64_t>({ElementType::kS64, {1}}, {{first}});
    starts[along] = b.Reshape(b.Constant(start), {});
    whole = b.DynamicUpdateSlice(whole, part, starts);
    first += part->shape.dims[along];
  }
  return whole;
}

// Whether each part would be written an element at a time, in a pass over the whole result.
bool JoinsColumns(const ir::Op& op) {
  const int64_t along = op.Int(ir::Attr::kDimension);
  const Dims& dims = op.shape().dims;
  const int64_t rows = op.shape().element_count() / dims[along];
  return along + 1 == op.shape().rank() && dims[along] == std::ssize(op.operands) &&
         rows >= kLeastRowsOfColumns && std::ranges::all_of(op.operands, [&](const ir::Value* x) {
           return x->shape.dims[along] == 1;
         });
}

ir::Value* JoinAsRows(ir::Builder& b, ir::Values columns) {
  Dims dims = columns[0]->shape.dims;
  std::ranges::rotate(dims, dims.end() - 1);
  for (ir::Value*& part : columns) part = b.Reshape(part, dims);
  Dims order(dims.size());
  std::iota(order.begin(), order.end(), 1);
  order.back() = 0;
  return b.Transpose(WriteOneByOne(b, columns, 0), order);
}

}  // namespace

void SplitConcatenations(ir::Block& main) {
  ir::RewriteAll(main, [](ir::Op& op, ir::Builder& b) -> ir::Replacement {
    if (op.opcode != ir::Opcode::kConcatenate || op.operands.size() <= kMaxFusedParts ||
        op.shape().element_count() <= kTinyElements || !loops::CanLower(op)) {
      return {};
    }
    return ir::ReplaceWith(JoinsColumns(op)
                               ? JoinAsRows(b, op.operands)
                               : WriteOneByOne(b, op.operands, op.Int(ir::Attr::kDimension)));
  });
}

}  // namespace tilerun::cpu
