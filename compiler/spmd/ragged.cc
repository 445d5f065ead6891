#include "compiler/spmd/ragged.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/builtins.h"
#include "compiler/ir/dims.h"

namespace tilerun::spmd {
namespace {

constexpr int64_t kAbsent = FactorRule::kAbsent;

bool IsOuter(const ir::Op& op) { return ir::BuiltinOf(op) == ir::Builtin::kRaggedOuter; }
int64_t BatchRank(const ir::Op& op) { return op.operand_shape(2).rank() - 1; }

// Where a ragged dot's stack has its depth and its columns.
std::pair<int64_t, int64_t> StackDims(const ir::Op& op) {
  const int64_t b = BatchRank(op);
  const bool is_transposed = op.String(ir::Attr::kBackendConfig) == "transposed";
  return {b + (is_transposed ? 2 : 1), b + (is_transposed ? 1 : 2)};
}

}  // namespace

bool IsRaggedProduct(const ir::Op& op) {
  if (ir::BuiltinOf(op) != ir::Builtin::kRaggedDot && !IsOuter(op)) return false;
  if (op.operands.size() != 3 || op.results.size() != 1) return false;
  const int64_t b = BatchRank(op);
  const Dims& x = op.operand_shape(0).dims;
  const Dims& sizes = op.operand_shape(2).dims;
  if (b < 0 || std::ssize(x) != b + 2 || op.shape().rank() == 0) return false;
  const Dims batch(x.begin(), x.begin() + b);
  const int64_t columns = op.shape().dims.back();
  const Dims product = ir::Join(batch, {x[b], columns});
  Dims stack = ir::Join(sizes, {x[b + 1], columns});
  if (!IsOuter(op) && StackDims(op).first > StackDims(op).second)
    std::swap(stack[b + 1], stack[b + 2]);
  return sizes == ir::Join(batch, {sizes.back()}) &&
         op.operand_shape(1).dims == (IsOuter(op) ? product : stack) &&
         op.shape().dims == (IsOuter(op) ? stack : product);
}

void AddRaggedFactors(const ir::Op& op, FactorRule& rule) {
  const int64_t b = BatchRank(op);
  const Dims& x = op.operand_shape(0).dims;
  const int64_t groups = op.operand_shape(2).dims[b];
  const int64_t columns = op.shape().dims.back();
  for (int64_t d = 0; d < b; ++d) rule.AddToAll({x[d]}, d);
  if (IsOuter(op)) {
    rule.Add({groups, Role::kShifted}, {kAbsent, kAbsent, b, b});
    rule.Add({x[b + 1]}, {b + 1, kAbsent, kAbsent, b + 1});
    rule.Add({columns}, {kAbsent, b + 1, kAbsent, b + 2});
    rule.Add({x[b], Role::kReduced}, {b, b});
    rule.fetched = {2};
  } else {
    const auto [depth_dim, column_dim] = StackDims(op);
    rule.Add({x[b]}, {b, kAbsent, kAbsent, b});
    rule.Add({columns}, {kAbsent, column_dim, kAbsent, b + 1});
    rule.Add({x[b + 1], Role::kReduced}, {b + 1, depth_dim});
    // A device has zeros for the rows of the others' groups.
    rule.Add({groups, Role::kReduced}, {kAbsent, b});
  }
}

ir::Values ShardRaggedProduct(ShardedOp& op) {
  ShardBuilder& builder = op.builder;
  const int64_t b = BatchRank(op.op);
  const bool is_outer = IsOuter(op.op);
  // The kernel keeps away from the padding of rows and of groups by itself.
  if (!is_outer) {
    for (const auto& [operand, dim] : {std::pair(0, b + 1), std::pair(1, StackDims(op.op).first)}) {
      Sharded& x = op.operands[operand];
      x.local = builder.FillPadding(x, dim, builder.Splat(x.shape.WithDims({}), 0));
    }
  }
  const Split rows = op.operands[0].placement.dims[b];
  const Split groups = is_outer ? op.split(b) : op.operands[1].placement.dims[b];
  if (rows.is_whole() && groups.is_whole()) return op.Clone();

  // Where a group starts depends on all the groups before it.
  Sharded& sizes = op.operands[2];
  if (const Split along = std::exchange(sizes.placement.dims[b], {}); !along.is_whole())
    sizes.local = builder.AllGather(sizes.local, b, {along, sizes.placement.Used()});
  const Shape stack = is_outer ? op.ShardShape() : op.local(1)->shape;
  for (ir::Value* scalar :
       {builder.Offset(rows, op.local(0)->shape.dims[b]),
        builder.Index(op.op.operand_shape(0).dims[b]), builder.Offset(groups, stack.dims[b])}) {
    op.operands.push_back({.local = builder.Convert(scalar, ElementType::kS64)});
  }
  return op.Clone();
}

}  // namespace tilerun::spmd
