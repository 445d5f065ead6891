#include <algorithm>
#include <bit>

#include "compiler/ir/combiners.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/threshold.h"
#include "compiler/loops/index_maps.h"
#include "compiler/loops/lower.h"
#include "compiler/loops/scatter_plan.h"
#include "targets/cpu/passes/even_parts.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;
using ir::Value;

constexpr ir::Threshold<int64_t> kLeastUpdatesPerCopy(16 << 10, /*least=*/2);
// For each element of a copy, which is filled and read once. Wide updates are as quick as that,
// and threads can share their rows at no such cost.
constexpr ir::Threshold<int64_t> kUpdatesPerElement(4);
constexpr ir::Threshold<int64_t> kWideUpdatesPerElement(32);
constexpr int64_t kMostBytesOfWideCopy = 256 << 10;
constexpr int64_t kMostBytesOfCopies = 32 << 20;
constexpr int64_t kMostParts = 128;
// So many are even enough for any number of threads.
constexpr int64_t kManyCopies = 32;

int64_t WantedCopies(const Op& op) {
  const loops::ScatterPlan plan(op);
  const Shape& array = op.shape();
  if (plan.has_enough_parts() ||
      (plan.is_wide() && array.byte_size() / plan.parts > kMostBytesOfWideCopy)) {
    return 1;
  }
  const int64_t updates = op.operand_shape(2).element_count();
  const int64_t ratio = plan.is_wide() ? kWideUpdatesPerElement : kUpdatesPerElement;
  const int64_t copies = std::min(
      {updates / array.element_count() / ratio, updates / plan.parts / kLeastUpdatesPerCopy,
       kMostBytesOfCopies / array.byte_size(), kMostParts / plan.parts});
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(copies)));
}

// The same dimensions, once one has been inserted at `first`.
Dims Shifted(Dims dimensions, int64_t first) {
  for (int64_t& d : dimensions) d += d >= first ? 1 : 0;
  return dimensions;
}

Value* Scatter(const Op& like, ir::Values operands, const ir::Attributes& attributes,
               ir::Builder& b) {
  const Shape shape = operands[0]->shape;
  Value* result = b.CreateOne(Opcode::kScatter, std::move(operands), shape, attributes);
  result->producer->regions.push_back(ir::CloneBlock(like.regions[0]));
  return result;
}

ir::Replacement Split(Op& op, ir::Builder& b) {
  if (op.opcode != Opcode::kScatter || op.results.size() != 1 || !loops::CanLower(op) ||
      std::ranges::any_of(op.operands,
                          [](const Value* x) { return x->shape.rank() == kMaxRank; })) {
    return {};
  }
  const std::optional<Opcode> combine = ir::ReducibleOpcode(op.regions[0]);
  // Complex products have no identity: an infinity that no update reaches would get a NaN.
  if (!combine || (combine == Opcode::kMultiply && IsComplex(op.shape().type))) return {};
  int64_t copies = WantedCopies(op);
  if (copies < 2) return {};

  // The longest list of windows is cut. It is one dimension of the updates, and one of the starts.
  const loops::WindowMap map = loops::WindowMap::OfScatter(op);
  int64_t length = 1;
  int64_t in_updates = 0;
  int64_t in_starts = 0;
  for (int64_t i = 0; i < std::ssize(map.start_positions); ++i) {
    const int64_t d = i < map.index_vector_dim ? i : i + 1;
    if (ir::Contains(map.starts_batching, d) || op.operand_shape(1).dims[d] <= length) continue;
    length = op.operand_shape(1).dims[d];
    in_updates = map.start_positions[i];
    in_starts = d;
  }
  copies = std::min(copies >= kManyCopies ? EvenPartsNear(length, copies) : copies, length);
  if (copies < 2) return {};
  const int64_t covered = length / copies * copies;
  const auto cut = [&](Value* x, int64_t d) {
    Dims dims = x->shape.dims;
    dims[d] = covered / copies;
    dims.insert(dims.begin() + d, copies);
    return b.Reshape(b.SliceInDim(x, d, 0, covered), dims);
  };

  ir::Attributes batched = op.attributes;
  batched.Set(Attr::kUpdateWindowDims, Shifted(map.window_positions, in_updates));
  batched.Set(Attr::kInsertedWindowDims, Shifted(op.Ints(Attr::kInsertedWindowDims), 0));
  batched.Set(Attr::kScatterDimsToOperandDims, Shifted(map.started_dimensions, 0));
  batched.Set(Attr::kInputBatchingDims, ir::Join({0}, Shifted(map.operand_batching, 0)));
  batched.Set(Attr::kScatterIndicesBatchingDims,
              ir::Join({in_starts}, Shifted(map.starts_batching, in_starts)));
  batched.Set(Attr::kIndexVectorDim, Shifted({map.index_vector_dim}, in_starts)[0]);
  Value* identity = ir::IdentityOf(*combine, op.shape().type, b);
  Value* partials = Scatter(op,
                            {b.Broadcast(identity, ir::Join({copies}, op.shape().dims)),
                             cut(op.operands[1], in_starts), cut(op.operands[2], in_updates)},
                            batched, b);
  Value* total =
      b.Binary(*combine, op.operands[0],
               b.Reduce({partials}, {identity}, {0}, ir::CloneBlock(op.regions[0]))->result());
  if (covered == length) return ir::ReplaceWith(total);
  return ir::ReplaceWith(Scatter(op,
                                 {total, b.SliceInDim(op.operands[1], in_starts, covered, length),
                                  b.SliceInDim(op.operands[2], in_updates, covered, length)},
                                 op.attributes, b));
}

}  // namespace

void SplitScatters(ir::Block& main) { ir::RewriteArrayOps(main, Split); }

}  // namespace tilerun::cpu
