#include <algorithm>
#include <cstdlib>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/rewrite.h"
#include "compiler/loops/index_maps.h"
#include "compiler/passes/affine.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/windows.h"

namespace tilerun::passes {
namespace {

using ir::Attr;
using ir::Builder;
using ir::Op;
using ir::Opcode;
using ir::Value;
using loops::WindowMap;

// Each update in a row of fused ones splits the kernel's loops again.
constexpr int kMaxFusedUpdates = 6;
constexpr int64_t kNowhere = -1;

// The elements that a gather or a scatter touches, where these form a slice.
struct Box {
  Dims starts;
  Dims sizes;
  Dims strides;
  Dims reversed;
  Dims positions;  // For each dimension, that of the windows which runs along it, or kNowhere.

  Dims Limits() const {
    Dims limits = starts;
    for (size_t d = 0; d < limits.size(); ++d) limits[d] += (sizes[d] - 1) * strides[d] + 1;
    return limits;
  }

  // The dimensions that are longer than 1, in the order of their positions.
  Dims LongDimensions() const {
    Dims dims = ir::Sequence(std::ssize(sizes));
    std::erase_if(dims, [&](int64_t d) { return sizes[d] == 1; });
    std::ranges::sort(dims, {}, [&](int64_t d) { return positions[d]; });
    return dims;
  }

  // Those, and then the others.
  Dims Order() const {
    const Dims first = LongDimensions();
    return ir::Join(first, ir::OtherDims(std::ssize(sizes), first));
  }
};

std::optional<Box> BoxOf(const WindowMap& map, const Value* starts, const Captures& captures) {
  const size_t rank = map.operand_dims.size();
  Box box = {Dims(rank), map.window_sizes, Dims(rank, 1), {}, Dims(rank, kNowhere)};
  for (size_t i = 0; i < map.window_positions.size(); ++i)
    box.positions[map.window_dimensions[i]] = map.window_positions[i];
  for (size_t i = 0; i < map.operand_batching.size(); ++i) {
    box.positions[map.operand_batching[i]] = map.BatchingPositions()[i];
    box.sizes[map.operand_batching[i]] = map.operand_dims[map.operand_batching[i]];
  }
  for (int64_t i = 0; i < std::ssize(map.started_dimensions); ++i) {
    const int64_t d = map.started_dimensions[i];
    const std::optional<Affine> form = AffineSliceOf(starts, map.index_vector_dim, i, captures);
    if (!form) return std::nullopt;
    const loops::Range range = form->RangeOver(starts->shape.dims);
    if (!range.Within(map.operand_dims[d] - map.window_sizes[d])) return std::nullopt;
    box.starts[d] = range.low;
    for (int64_t along = 0; along < map.starts_rank; ++along) {
      const int64_t step = form->steps[along];
      if (step == 0) continue;
      const int64_t position =
          map.start_positions[along < map.index_vector_dim ? along : along - 1];
      if (box.sizes[d] > 1 || ir::Contains(box.positions, position)) return std::nullopt;
      box.positions[d] = position;
      box.sizes[d] = starts->shape.dims[along];
      box.strides[d] = std::abs(step);
      if (step < 0) box.reversed.push_back(d);
    }
  }
  return box;
}

Value* SliceForGather(const Op& op, const Box& box, Builder& b) {
  Value* x =
      b.Reverse(b.Slice(op.operands[0], box.starts, box.Limits(), box.strides), box.reversed);
  const Dims kept = box.LongDimensions();
  x = b.Reshape(b.Transpose(x, box.Order()), ir::Pick(box.sizes, kept));
  return b.Broadcast(x, op.shape().dims, ir::Pick(box.positions, kept));
}

// What leaves any number as it is when added.
Value* NegativeZero(Builder& b, ElementType type) {
  Value* zero = b.Splat({RealType(type), {}}, -0.0);
  return IsComplex(type) ? b.Binary(Opcode::kComplex, zero, zero) : zero;
}

// As elementwise work on the whole array, which fuses with the work before and after it.
Value* UpdateWhole(const Op& op, const Box& box, Value* updates, Builder& b) {
  Value* x = op.operands[0];
  Dims high = x->shape.dims;
  for (size_t d = 0; d < high.size(); ++d) high[d] -= box.starts[d] + box.sizes[d];
  const auto padded = [&](Value* inside, Value* fill) {
    return b.Pad(inside, fill, box.starts, high);
  };
  if (!Overwrites(op))
    return b.Binary(Opcode::kAdd, x, padded(updates, NegativeZero(b, x->shape.type)));
  if (updates->shape == x->shape) return updates;
  if (const Literal* fill = ir::SplatOf(x)) return padded(updates, b.Constant(*fill));
  Value* is_inside =
      padded(b.Splat({ElementType::kPred, box.sizes}, 1), b.Splat({ElementType::kPred, {}}, 0));
  return b.Select(is_inside, padded(updates, NegativeZero(b, x->shape.type)), x);
}

Value* UpdateOneWindow(const Op& op, const Box& box, Value* updates, Builder& b) {
  const int64_t rank = op.shape().rank();
  Value* start = b.Constant(Literal::FromValues<int64_t>({ElementType::kS64, {rank}}, box.starts));
  Op* scatter = b.Clone(op, {op.operands[0], start, updates});
  scatter->attributes = {{Attr::kUpdateWindowDims, ir::Sequence(rank)},
                         {Attr::kInsertedWindowDims, Dims{}},
                         {Attr::kInputBatchingDims, Dims{}},
                         {Attr::kScatterIndicesBatchingDims, Dims{}},
                         {Attr::kScatterDimsToOperandDims, ir::Sequence(rank)},
                         {Attr::kIndexVectorDim, int64_t{0}}};
  return scatter->result();
}

class IndexSlicer {
 public:
  void Run(ir::Block& block) {
    absl::flat_hash_map<const Value*, int> fused_updates;  // In the row that ends with a value.
    ir::RewriteBlock(block, [&](Op& op, Builder& b) -> ir::Replacement {
      if (ir::IsLoopOrCase(op.opcode)) RunInside(op);
      const bool gathers = op.opcode == Opcode::kGather;
      if ((!gathers && op.opcode != Opcode::kScatter) || op.results.size() != 1) return {};
      const int64_t touched = (gathers ? op.result() : UpdatesOf(op))->shape.element_count();
      if (touched == 0 || op.operand_shape(0).element_count() == 0) return {};
      const WindowMap map = gathers ? WindowMap::OfGather(op) : WindowMap::OfScatter(op);
      if (ir::Contains(map.window_sizes, 0)) return {};
      const std::optional<Box> box = BoxOf(map, op.operands[1], captures_);
      if (!box) return {};
      if (gathers) return ir::ReplaceWith(SliceForGather(op, *box, b));

      if (Product(box->sizes) != touched || box->strides != Dims(box->strides.size(), 1)) return {};
      const Dims order = box->Order();
      Value* updates = b.Reshape(UpdatesOf(op), ir::Pick(box->sizes, order));
      updates = b.Reverse(b.Transpose(updates, ir::InversePermutation(order)), box->reversed);
      const int earlier = fused_updates[op.operands[0]];
      // Floats of a few bits may have no zero, or no negative one.
      if (2 * touched >= op.shape().element_count() && earlier < kMaxFusedUpdates &&
          BitWidth(op.shape().type) > 8 &&
          (Overwrites(op) || ir::SoleBinaryOp(op.regions[0]) == Opcode::kAdd)) {
        Value* whole = UpdateWhole(op, *box, updates, b);
        fused_updates[whole] = earlier + 1;
        return ir::ReplaceWith(whole);
      }
      if (touched == Product(map.window_sizes)) return {};
      return ir::ReplaceWith(UpdateOneWindow(op, *box, updates, b));
    });
  }

 private:
  void RunInside(Op& op) {
    const bool is_loop = op.opcode == Opcode::kWhile;
    for (ir::Block& region : op.regions) {
      for (size_t i = is_loop ? op.results.size() : 0; i < region.arguments.size(); ++i)
        captures_[region.argument(i)] = op.operands[is_loop ? i : i + 1];
      Run(region);
      for (const auto& argument : region.arguments) captures_.erase(argument.get());
    }
  }

  Captures captures_;
};

}  // namespace

void SliceKnownIndices(ir::Block& main) { IndexSlicer().Run(main); }

}  // namespace tilerun::passes
