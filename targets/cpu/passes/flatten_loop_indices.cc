#include <limits>

#include "compiler/ir/dims.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/rewrite.h"
#include "compiler/loops/index_maps.h"
#include "compiler/loops/lower.h"
#include "compiler/passes/passes.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;
using ir::Value;

constexpr int64_t kLeastStarts = 16;

// A column of offsets in the flat array. A gather clamps each index, and a scatter drops the update
// if one is out of range.
Value* Offsets(const loops::WindowMap& map, Value* starts, bool clamps, ir::Builder& b) {
  const int64_t count = starts->shape.element_count() / std::ssize(map.started_dimensions);
  const Shape column = {ElementType::kS32, {count, 1}};
  Value* offsets = b.IntegerSplat(column, 0);
  Value* fits = b.Splat(column.WithType(ElementType::kPred), 1);
  for (int64_t i = 0; i < std::ssize(map.started_dimensions); ++i) {
    const int64_t dim = map.started_dimensions[i];
    Value* index = b.Reshape(b.SliceInDim(starts, map.index_vector_dim, i, i + 1), column.dims);
    Value* held = b.Binary(Opcode::kMaximum, index, b.IntegerSplat(index->shape, 0));
    held = b.Binary(Opcode::kMinimum, held, b.IntegerSplat(held->shape, map.operand_dims[dim] - 1));
    fits = b.Binary(Opcode::kAnd, fits, b.Compare(ir::Direction::kEq, held, index));
    Value* stride = b.IntegerSplat(column, Product(std::span(map.operand_dims).subspan(dim + 1)));
    offsets = b.Binary(Opcode::kAdd, offsets,
                       b.Binary(Opcode::kMultiply, b.Convert(held, column.type), stride));
  }
  return clamps ? offsets : b.Select(fits, offsets, b.IntegerSplat(column, -1));
}

// A kernel would divide its offsets again to read through such an op.
bool IsViewed(const Value* array) {
  const Op* producer = ir::BaseOf(array)->producer;
  return producer != nullptr && ir::KindOf(producer->opcode) == ir::OpKind::kView &&
         !(producer->opcode == Opcode::kBroadcastInDim && producer->operand_shape(0).dims.empty());
}

Value* Flatten(const Op& op, const Op& loop, ir::Builder& b) {
  const bool is_gather = op.opcode == Opcode::kGather;
  if ((!is_gather && op.opcode != Opcode::kScatter) || op.results.size() != 1 ||
      !loops::CanLower(op)) {
    return nullptr;
  }
  const auto map = is_gather ? loops::WindowMap::OfGather(op) : loops::WindowMap::OfScatter(op);
  Value* starts = op.operands[1];
  const int64_t parts = std::ssize(map.started_dimensions);
  const int64_t size = Product(map.operand_dims);
  if (starts->producer != nullptr || starts->index < std::ssize(loop.results) || parts < 2 ||
      starts->shape.element_count() < kLeastStarts * parts || BitWidth(starts->shape.type) < 32 ||
      Product(map.window_sizes) != 1 || !map.operand_batching.empty() ||
      size > std::numeric_limits<int32_t>::max() || (is_gather && IsViewed(op.operands[0]))) {
    return nullptr;
  }

  ir::Values operands = {b.Reshape(op.operands[0], {size}), Offsets(map, starts, is_gather, b)};
  const Dims flat = {operands[1]->shape.dims[0]};
  if (!is_gather) operands.push_back(b.Reshape(op.operands[2], flat));
  Op& copy = *b.Clone(op, operands);
  copy.result()->shape.dims = is_gather ? flat : Dims{size};
  copy.attributes.Set(Attr::kIndexVectorDim, int64_t{1});
  copy.attributes.Set(is_gather ? Attr::kOffsetDims : Attr::kUpdateWindowDims, Dims());
  copy.attributes.Set(is_gather ? Attr::kCollapsedSliceDims : Attr::kInsertedWindowDims, Dims{0});
  copy.attributes.Set(is_gather ? Attr::kStartIndexMap : Attr::kScatterDimsToOperandDims, Dims{0});
  if (is_gather) copy.attributes.Set(Attr::kSliceSizes, Dims{1});
  return b.Reshape(copy.result(), op.shape().dims);
}

}  // namespace

void FlattenLoopIndices(ir::Block& main) {
  bool changed = false;
  ir::Walk(main, [&](Op& loop) {
    if (loop.opcode != Opcode::kWhile) return;
    ir::RewriteBlock(loop.regions[1], [&](Op& op, ir::Builder& b) -> ir::Replacement {
      Value* flat = Flatten(op, loop, b);
      changed = changed || flat != nullptr;
      return flat != nullptr ? ir::ReplaceWith(flat) : ir::Replacement();
    });
  });
  if (!changed) return;
  passes::Simplify(main);
  passes::MergeDuplicates(main);
  passes::HoistInvariants(main);
}

}  // namespace tilerun::cpu
