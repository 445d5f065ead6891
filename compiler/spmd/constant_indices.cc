#include <algorithm>
#include <optional>

#include "compiler/eval/evaluator.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/rewrite.h"
#include "compiler/spmd/indexing.h"
#include "compiler/spmd/prepare.h"

namespace tilerun::spmd {
namespace {

using ir::Builder;
using ir::Op;
using ir::Opcode;
using ir::Value;

// JAX makes an index in a few ops: it wraps negative ones, and joins the components.
constexpr int kMaxIndexOps = 64;

std::optional<Literal> Evaluate(const Value* value, int& ops_left) {
  const Op* op = value->producer;
  if (op == nullptr || --ops_left < 0 || value->shape.element_count() > kMaxRank)
    return std::nullopt;
  if (op->opcode == Opcode::kConstant) return op->literal();
  if (op->opcode == Opcode::kShardingConstraint) return Evaluate(op->operands[0], ops_left);
  if (!ir::IsElementwise(op->opcode) && op->opcode != Opcode::kBroadcastInDim &&
      op->opcode != Opcode::kConcatenate && op->opcode != Opcode::kReshape) {
    return std::nullopt;
  }
  std::vector<Literal> operands;
  for (const Value* operand : op->operands) {
    std::optional<Literal> literal = Evaluate(operand, ops_left);
    if (!literal) return std::nullopt;
    operands.push_back(*std::move(literal));
  }
  const absl::StatusOr<std::vector<Literal>> results = eval::Evaluate(*op, operands);
  return results.ok() ? std::optional(results->front()) : std::nullopt;
}

std::optional<Dims> ConstantIndex(const Value* value) {
  int ops_left = kMaxIndexOps;
  const std::optional<Literal> literal = Evaluate(value, ops_left);
  if (!literal || value->shape.type == ElementType::kU64) return std::nullopt;
  ir::Block widen;
  widen.results = {Builder(widen).Convert(widen.AddArgument(value->shape), ElementType::kS64)};
  const absl::StatusOr<std::vector<Literal>> wide = eval::Evaluate(widen, {&*literal, 1});
  if (!wide.ok()) return std::nullopt;
  const std::span<const int64_t> numbers = wide->front().values<int64_t>();
  return Dims(numbers.begin(), numbers.end());
}

struct Box {
  Dims starts;
  Dims sizes;

  // Moves it into the array, as a gather or a dynamic slice does.
  Box ClampedTo(const Shape& array) const {
    Box box = *this;
    for (size_t d = 0; d < starts.size(); ++d) {
      box.starts[d] = std::clamp<int64_t>(starts[d], 0, array.dims[d] - sizes[d]);
    }
    return box;
  }

  Value* SliceOf(Value* array, Builder& builder) const {
    Dims limits = starts;
    for (size_t d = 0; d < limits.size(); ++d) limits[d] += sizes[d];
    return builder.Slice(array, starts, limits);
  }
};

std::optional<Box> SoleWindowOf(const Op& op) {
  const Indexing indexing(op);
  for (const Indexing::BatchDim& dim : indexing.batch_dims) {
    if (indexing.indices->shape.dims[dim.of_indices] != 1 || dim.of_array >= 0) return std::nullopt;
  }
  const std::optional<Dims> index = ConstantIndex(indexing.indices);
  if (!index || op.operand_shape(0).element_count() == 0) return std::nullopt;
  Box box;
  for (const Indexing::SliceDim& dim : indexing.slice_dims) {
    box.starts.push_back(dim.component < 0 ? 0 : (*index)[dim.component]);
    box.sizes.push_back(dim.size);
  }
  return box;
}

Value* IndexConstant(int64_t index, Builder& builder) {
  return builder.IntegerSplat({ElementType::kS64, {}}, index);
}

ir::Replacement ResolveGather(const Op& op, Builder& builder) {
  const std::optional<Box> box = SoleWindowOf(op);
  if (!box) return {};
  Value* slice = box->ClampedTo(op.operand_shape(0)).SliceOf(op.operands[0], builder);
  return ir::ReplaceWith(builder.Reshape(slice, op.shape().dims));
}

ir::Replacement ResolveScatter(const Op& op, Builder& builder) {
  const ir::Block& region = op.regions[0];
  if (op.results.size() != 1) return {};
  const bool overwrites = region.results[0] == region.argument(1);
  const std::optional<Opcode> opcode = ir::SoleBinaryOp(region);
  if (!overwrites && !(opcode && ir::IsElementwise(*opcode))) return {};
  const std::optional<Box> box = SoleWindowOf(op);
  if (!box || box->ClampedTo(op.shape()).starts != box->starts) return {};
  Value* update = builder.Reshape(op.operands[2], box->sizes);
  if (!overwrites) {
    const Op& combine = *region.ops[0];
    const ir::Values both = {box->SliceOf(op.operands[0], builder), update};
    update = builder.CreateOne(combine.opcode,
                               {both[combine.operands[0]->index], both[combine.operands[1]->index]},
                               update->shape, combine.attributes);
  }
  ir::Values starts;
  for (const int64_t start : box->starts) starts.push_back(IndexConstant(start, builder));
  return ir::ReplaceWith(builder.DynamicUpdateSlice(op.operands[0], update, starts));
}

// Leaves constants in place of the starts that are known, and returns them if all are.
std::optional<Dims> ResolveStarts(Op& op, size_t first, Builder& builder) {
  Dims starts;
  for (Value*& start : std::span(op.operands).subspan(first)) {
    const std::optional<Dims> index = ConstantIndex(start);
    if (!index) continue;
    starts.push_back(index->front());
    start = builder.IntegerSplat(start->shape, index->front());
  }
  return std::ssize(starts) == op.shape().rank() ? std::optional(starts) : std::nullopt;
}

ir::Replacement Resolve(Op& op, Builder& builder) {
  if (op.opcode == Opcode::kGather) return ResolveGather(op, builder);
  if (op.opcode == Opcode::kScatter) return ResolveScatter(op, builder);
  if (op.opcode == Opcode::kDynamicUpdateSlice) ResolveStarts(op, 2, builder);
  if (op.opcode != Opcode::kDynamicSlice) return {};
  const std::optional<Dims> starts = ResolveStarts(op, 1, builder);
  if (!starts) return {};
  const Box box = Box{*starts, op.shape().dims}.ClampedTo(op.operand_shape(0));
  return ir::ReplaceWith(box.SliceOf(op.operands[0], builder));
}

}  // namespace

void ResolveConstantIndices(ir::Block& main) { ir::RewriteAll(main, Resolve); }

}  // namespace tilerun::spmd
