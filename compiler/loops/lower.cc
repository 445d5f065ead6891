#include "compiler/loops/lower.h"

#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "compiler/ir/dims.h"
#include "compiler/ir/threshold.h"
#include "compiler/loops/complex_combiners.h"
#include "compiler/loops/element_builder.h"
#include "compiler/loops/graph_builder.h"
#include "compiler/loops/index_maps.h"
#include "compiler/loops/nest_builder.h"
#include "compiler/loops/reshape_loops.h"

namespace tilerun::loops {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;
using ir::Value;

constexpr int kMaxSplitRounds = 8;

// Into how many strips of whole cache lines threads should cut the last dimension of a scatter's
// windows. Each strip reads all the starts again, and pulls its part of the operand to its core.
int64_t StripCount(const WindowMap& map, const Shape& updates) {
  constexpr ir::Threshold<int64_t> kLeastBytes(256 << 10);
  constexpr ir::Threshold<int64_t> kLineBytes(64, /*least=*/16);  // Holds whole elements.
  constexpr int64_t kMostStrips = 4;
  if (updates.byte_size() < kLeastBytes ||
      updates.element_count() / kMostStrips < Product(map.operand_dims) ||
      !map.operand_batching.empty() || ir::Contains(map.OuterPositions(), updates.rank() - 1) ||
      !ir::Contains(map.window_positions, updates.rank() - 1) ||
      ir::Contains(map.started_dimensions, map.window_dimensions.back()) ||
      Product(ir::Pick(updates.dims, map.start_positions)) == 1) {
    return 1;
  }
  const int64_t bytes = updates.dims.back() * ByteWidth(updates.type);
  return bytes % kLineBytes == 0 ? std::gcd(bytes / kLineBytes, kMostStrips) : 1;
}

// Gives a kernel the loops and the stores of the fusion's last op.
class Lowering {
 public:
  Lowering(const ir::Block& fusion, Splits& splits)
      : nests_(kernel_, graph_, splits), elements_(fusion, graph_, nests_) {
    kernel_.buffers = ir::Join(ir::ShapesOf(ir::ArgumentsOf(fusion)), ir::ShapesOf(fusion.results));
    for (Shape& buffer : kernel_.buffers) {
      kernel_.part_counts.push_back(IsComplex(buffer.type) ? 2 : 1);
      if (IsComplex(buffer.type)) buffer = {RealType(buffer.type), {buffer.element_count(), 2}};
    }
    kernel_.input_count = static_cast<int>(fusion.arguments.size());

    const Op& root = *fusion.ops.back();
    switch (root.opcode) {
      case Opcode::kDynamicUpdateSlice:
        StoreUpdate(root);
        break;
      case Opcode::kScatter:
        StoreScatter(root);
        break;
      case Opcode::kScan:
        StoreScan(root);
        break;
      default:
        StoreEveryElement(root);
    }
    kernel_.Analyze();
  }

  // As NestBuilder::SplitALoop.
  bool SplitALoop() { return nests_.SplitALoop(); }
  Kernel TakeKernel() { return std::move(kernel_); }

 private:
  void StoreEveryElement(const Op& op) {
    elements_.At(op.result(), nests_.Loops(op, op.shape().dims));
  }

  void StoreUpdate(const Op& op) {
    const Value* update = op.operands[1];
    const Indices inside = nests_.Loops(op, update->shape.dims);
    const Indices target = elements_.Shifted(op, 2, inside, update->shape.dims);
    elements_.StoreIfResult(op.result(), GraphBuilder::Flatten(target, op.shape().dims),
                            elements_.At(update, inside));
  }

  void StoreScan(const Op& op) {
    const Dims& dims = op.shape().dims;
    const int64_t along = op.Int(Attr::kDimension);
    nests_.KeepWhole({&op, along});
    Indices indices(dims.size());
    for (const int64_t d : ir::OtherDims(op.shape().rank(), {{along}})) {
      indices[d] = nests_.Loop({&op, d}, dims[d]);
    }
    indices[along] = nests_.Loop({&op, along}, dims[along], {.may_use_threads = false});
    if (op.Int(Attr::kReverse) != 0) indices[along] = indices[along] * -1 + (dims[along] - 1);
    const Parts init = elements_.Scalar(op.operands[1]);
    const std::vector<NodeId> scan =
        nests_.Scan(CombinerOfParts(op.regions[0]), init, elements_.At(op.operands[0], indices));
    elements_.StoreIfResult(op.result(), GraphBuilder::Flatten(indices, dims),
                            {scan.begin(), scan.end()});
  }

  void StoreScatter(const Op& op) {
    const size_t count = op.results.size();
    const Value* starts = op.operands[count];
    const Dims& update_dims = op.operand_shape(count + 1).dims;
    const WindowMap map = WindowMap::OfScatter(op);

    // Updates may collide unless they differ in a batching dimension, or in one that no start
    // moves.
    Indices update(update_dims.size());
    const Dims outer = map.OuterPositions();
    for (const int64_t d : ir::Join(map.BatchingPositions(), outer))
      update[d] = nests_.Loop({&op, d}, update_dims[d]);
    // The last of those is shared out in strips.
    Dims window = update_dims;
    if (const int64_t strips = StripCount(map, op.operand_shape(count + 1)); strips > 1) {
      window.back() /= strips;
      update.back() =
          nests_.Loop({&op, kMaxRank}, strips, {.may_use_lanes = false}) * window.back();
    }
    for (const int64_t d : map.start_positions) {
      if (!ir::Contains(map.BatchingPositions(), d)) {
        update[d] = nests_.Loop({&op, d}, update_dims[d], InOrder());
      }
    }
    for (const int64_t d : map.window_positions) {
      if (!ir::Contains(outer, d)) update[d] += nests_.Loop({&op, d}, window[d]);
    }

    // A window that does not fit is dropped.
    NodeId fits = graph_.True();
    const Indices target = map.OperandIndices(update, [&](const Indices& where, int64_t limit) {
      const NodeId start = graph_.Convert(elements_.At(starts, where)[0], ElementType::kU64);
      fits = graph_.And(fits, graph_.Compare(ir::Direction::kLe, start,
                                             graph_.Constant(ElementType::kU64, limit)));
      return graph_.Start(start, limit);
    });
    const Index offset = GraphBuilder::Flatten(target, op.shape().dims);
    std::vector<NodeId> before;
    std::vector<NodeId> updates;
    for (size_t i = 0; i < count; ++i) {
      for (const NodeId part : graph_.Load(elements_.BufferOf(op.result(i)), offset))
        before.push_back(part);
      for (const NodeId part : elements_.At(op.operands[count + 1 + i], update))
        updates.push_back(part);
    }
    const std::vector<NodeId> after = Combine(op.regions[0], before, updates);
    const size_t part_count = after.size() / count;
    for (size_t i = 0; i < count; ++i) {
      const std::span parts = std::span(after).subspan(i * part_count, part_count);
      nests_.AddStore({elements_.BufferOf(op.result(i)),
                       offset * std::ssize(parts),
                       {parts.begin(), parts.end()},
                       fits});
    }
  }

  std::vector<NodeId> Combine(const ir::Block& region, const std::vector<NodeId>& before,
                              const std::vector<NodeId>& updates) {
    if (region.results == ir::Values{region.argument(1)}) return updates;
    return nests_.Fold(CombinerOfParts(region), before, [&] { return updates; });
  }

  Kernel kernel_;
  GraphBuilder graph_{kernel_};
  NestBuilder nests_;
  ElementBuilder elements_;
};

}  // namespace

Kernel Lower(const ir::Block& fusion) {
  Splits splits;
  for (int round = 0;; ++round) {
    Lowering lowering(fusion, splits);
    if (round < kMaxSplitRounds && lowering.SplitALoop()) continue;
    Kernel kernel = lowering.TakeKernel();
    MergeLoops(kernel);
    return kernel;
  }
}

}  // namespace tilerun::loops
