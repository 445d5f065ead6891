#include <algorithm>
#include <limits>

#include "compiler/ir/constants.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/rewrite.h"
#include "compiler/loops/index_maps.h"
#include "compiler/loops/lower.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;

ir::Replacement Expand(Op& op, ir::Builder& b) {
  if (op.opcode != Opcode::kScatter || op.results.size() != 1 || !loops::CanLower(op) ||
      IsComplex(op.shape().type) || ir::SplatOf(op.operands[0]) == nullptr ||
      ir::SoleBinaryOp(op.regions[0]) != Opcode::kAdd) {
    return {};
  }
  const loops::WindowMap map = loops::WindowMap::OfScatter(op);
  const Shape& shape = op.shape();
  Value* starts = op.operands[1];
  Value* updates = op.operands[2];
  if (map.started_dimensions.size() != 1 || BitWidth(starts->shape.type) < 32) return {};
  const int64_t along = map.started_dimensions[0];
  const int64_t rows = shape.element_count() / shape.dims[along];
  if (shape.dims[along] > std::numeric_limits<int32_t>::max() ||
      Product(ir::Pick(shape.dims, map.operand_batching)) != rows ||
      updates->shape.element_count() != rows || !std::ranges::is_sorted(map.starts_batching)) {
    return {};
  }

  const auto spread = [&](Value* per_row) {
    Value* squeezed = b.Reshape(per_row, ir::Pick(shape.dims, map.operand_batching));
    return b.Broadcast(squeezed, shape.dims, map.operand_batching);
  };
  Value* hit = b.Compare(ir::Direction::kEq, b.Iota(shape.WithType(starts->shape.type), along),
                         spread(starts));
  Value* sums =
      b.Binary(Opcode::kAdd,
               b.Broadcast(b.Constant(*ir::SplatOf(op.operands[0])), updates->shape.dims), updates);
  return ir::ReplaceWith(b.Select(hit, spread(sums), op.operands[0]));
}

}  // namespace

void ExpandRowScatters(ir::Block& main) { ir::RewriteAll(main, Expand); }

}  // namespace tilerun::cpu
