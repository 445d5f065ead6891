#include "compiler/loops/lower.h"

#include <limits>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "compiler/ir/dims.h"
#include "compiler/loops/complex_combiners.h"
#include "compiler/loops/element_builder.h"
#include "compiler/loops/graph_builder.h"
#include "compiler/loops/index_maps.h"
#include "compiler/loops/nest_builder.h"
#include "compiler/loops/reshape_loops.h"
#include "compiler/loops/scatter_plan.h"

namespace tilerun::loops {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;
using ir::Value;

constexpr int kMaxSplitRounds = 8;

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
    const Parts init =
        op.operand_shape(1).dims.empty()
            ? elements_.Scalar(op.operands[1])
            : elements_.At(op.operands[1],
                           ir::Pick(indices, ir::OtherDims(op.shape().rank(), {{along}})));
    const std::vector<NodeId> scan =
        nests_.Scan(CombinerOfParts(op.regions[0]), init, elements_.At(op.operands[0], indices));
    elements_.StoreIfResult(op.result(), GraphBuilder::Flatten(indices, dims),
                            {scan.begin(), scan.end()});
  }

  void StoreScatter(const Op& op) {
    const size_t count = op.results.size();
    const Dims& update_dims = op.operand_shape(count + 1).dims;
    const WindowMap map = WindowMap::OfScatter(op);
    const ScatterPlan plan(op);
    kernel_.owner_count = plan.owner_count;

    // Updates may collide unless they differ in a batching dimension, or in one that no start
    // moves.
    Indices update(update_dims.size());
    const Dims outer = map.OuterPositions();
    for (const int64_t d : ir::Join(map.BatchingPositions(), outer))
      update[d] = nests_.Loop({&op, d}, update_dims[d],
                              {.may_use_lanes = plan.parts_in_lanes && plan.owner_count == 1});
    for (const int64_t d : map.start_positions) {
      if (!ir::Contains(map.BatchingPositions(), d)) {
        update[d] = nests_.Loop({&op, d}, update_dims[d], InOrder());
      }
    }
    for (const int64_t d : map.window_positions) {
      if (!ir::Contains(outer, d)) update[d] = nests_.Loop({&op, d}, update_dims[d]);
    }

    // A window that does not fit is dropped.
    NodeId fits = graph_.True();
    const Indices target = map.OperandIndices(update, [&](const Indices& where, int64_t limit) {
      const NodeId signed_start = elements_.At(op.operands[count], where)[0];
      const bool is_narrow = BitWidth(op.operand_shape(count).type) <= 32 &&
                             limit <= std::numeric_limits<int32_t>::max();
      const ElementType type = is_narrow ? ElementType::kU32 : ElementType::kU64;
      const NodeId start = graph_.Convert(signed_start, type);
      fits =
          graph_.And(fits, graph_.Compare(ir::Direction::kLe, start, graph_.Constant(type, limit)));
      return graph_.Start(start, limit);
    });
    if (plan.owner_count > 1) {
      fits = graph_.And(fits, graph_.Add({.kind = NodeKind::kOwned,
                                          .type = ElementType::kPred,
                                          .index = target[plan.owned_dimension],
                                          .immediate = op.shape().dims[plan.owned_dimension] - 1}));
    }

    const Index offset = GraphBuilder::Flatten(target, op.shape().dims);
    std::vector<NodeId> updates;
    for (size_t i = 0; i < count; ++i) {
      for (const NodeId part : elements_.At(op.operands[count + 1 + i], update))
        updates.push_back(part);
    }
    const ir::Block& region = op.regions[0];
    const bool store_combines = count == 1 && region.results[0] != region.argument(1);
    if (count > 1) updates = CombineSeveral(op, offset, updates);
    const size_t part_count = updates.size() / count;
    for (size_t i = 0; i < count; ++i) {
      const std::span parts = std::span(updates).subspan(i * part_count, part_count);
      nests_.AddStore({.buffer = elements_.BufferOf(op.result(i)),
                       .offset = offset * std::ssize(parts),
                       .parts = {parts.begin(), parts.end()},
                       .condition = fits,

                       .combiner = store_combines ? CombinerOfParts(region) : nullptr});
    }
  }

  std::vector<NodeId> CombineSeveral(const Op& scatter, const Index& offset,
                                     const std::vector<NodeId>& updates) {
    std::vector<NodeId> before;
    for (const auto& result : scatter.results) {
      for (const NodeId part : graph_.Load(elements_.BufferOf(result.get()), offset))
        before.push_back(part);
    }
    return nests_.Fold(CombinerOfParts(scatter.regions[0]), before, [&] { return updates; });
  }

  Kernel kernel_;
  GraphBuilder graph_{kernel_};
  NestBuilder nests_;
  ElementBuilder elements_;
};

// Only the innermost loop over the windows can take several at once and keep their order.
void PlanLoopOverWindows(const ScatterPlan& plan, Kernel& kernel) {
  for (const VariableId id : std::views::reverse(kernel.root().variables)) {
    Variable& variable = kernel.variables[id];
    if (variable.may_use_threads) continue;
    variable.may_use_lanes = plan.in_lanes;
    variable.is_sifted = !plan.in_lanes && plan.owner_count > 1;
    return;
  }
}

}  // namespace

Kernel Lower(const ir::Block& fusion) {
  Splits splits;
  for (int round = 0;; ++round) {
    Lowering lowering(fusion, splits);
    if (round < kMaxSplitRounds && lowering.SplitALoop()) continue;
    Kernel kernel = lowering.TakeKernel();
    MergeLoops(kernel);
    if (const Op& root = *fusion.ops.back(); root.opcode == Opcode::kScatter)
      PlanLoopOverWindows(ScatterPlan(root), kernel);
    return kernel;
  }
}

}  // namespace tilerun::loops
