#include <algorithm>
#include <utility>

#include "compiler/ir/control_flow.h"
#include "compiler/ir/cost.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/dot.h"
#include "compiler/ir/queries.h"
#include "compiler/loops/index_maps.h"
#include "compiler/passes/passes.h"
#include "targets/cpu/batches/batch.h"
#include "targets/cpu/batches/batch_work.h"
#include "targets/cpu/engines.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;
using ir::Value;
using ir::Values;

// In instructions for each vector: of shuffling where rows are short, and of a transpose.
constexpr double kShuffling = 4;
constexpr double kTransposing = 6;
// The gain must be this part of the loop's work, since estimates are rough.
constexpr double kLeastGain = 0.15;

// The dimensions of an array, in their new order.
Dims OrderOf(const Value* array, const Batch& batch) {
  const int64_t dim = batch.DimOf(array);
  if (dim == Batch::kAbsent) return ir::Sequence(array->shape.rank());
  return ir::Join(ir::OtherDims(array->shape.rank(), {{dim}}), {dim});
}

bool Moves(const Value* array, const Batch& batch) {
  const int64_t dim = batch.DimOf(array);
  return dim != Batch::kAbsent && Product(std::span(array->shape.dims).subspan(dim + 1)) > 1;
}

// Whether the op can work on the new order. Any other gets its arrays as they were.
bool TakesAnyOrder(const Op& op, const Batch& batch) {
  if (ir::IsLoopOrCase(op.opcode) || ir::IsElementwise(op.opcode)) return true;
  if (batch.mixing.contains(&op)) return false;
  switch (op.opcode) {
    case Opcode::kDotGeneral:
      return IsGenerated(op) && !IsComplex(op.shape().type) &&
             op.shape().type != ElementType::kPred &&
             op.shape().rank() + std::ssize(op.Ints(Attr::kLhsContractingDimensions)) <= kMaxRank;
    case Opcode::kBitcastConvert:
      return op.shape().dims == op.operand_shape(0).dims;
    case Opcode::kBroadcastInDim:
    case Opcode::kConcatenate:
    case Opcode::kDynamicSlice:
    case Opcode::kDynamicUpdateSlice:
    case Opcode::kGather:
    case Opcode::kIota:
    case Opcode::kOptimizationBarrier:
    case Opcode::kPad:
    case Opcode::kReduce:
    case Opcode::kReshape:
    case Opcode::kReverse:
    case Opcode::kScan:
    case Opcode::kScatter:
    case Opcode::kSlice:
    case Opcode::kTranspose:
    case Opcode::kUndefined:
      return true;
    default:
      return false;
  }
}

// Instructions saved in one run of the op.
double GainOf(const Op& op, const Batch& batch, const CpuMachine& machine) {
  double gain = 0;
  if (!TakesAnyOrder(op, batch)) {
    for (const Value* array : ir::Join(op.operands, ir::ResultsOf(op))) {
      if (Moves(array, batch)) gain -= kTransposing * VectorsOf(array, machine);
    }
    return gain;
  }
  if (ir::IsLoopOrCase(op.opcode) || ir::IsElementwise(op.opcode) || op.results.empty() ||
      op.opcode == Opcode::kReshape || !batch.IsIn(op.result())) {
    return 0;
  }
  const Value* array = SteppedArray(op);
  const int64_t lanes = machine.vectors.bytes / std::max(ByteWidth(array->shape.type), 4);
  const auto has_short_rows = [&](const Value* x) {
    if (!Moves(x, batch)) return false;
    Dims dims = x->shape.dims;
    std::erase(dims, 1);
    return dims.back() % lanes != 0 && dims.back() < 4 * lanes;
  };
  const double vectors = VectorsOf(array, machine);
  const bool is_indexed = op.opcode == Opcode::kGather || op.opcode == Opcode::kScatter;
  // Each member has a window of its own, which is no longer in one piece.
  if (is_indexed && batch.IsIn(op.operands[op.results.size()])) {
    return Moves(array, batch) && !has_short_rows(array) ? -vectors * static_cast<double>(lanes)
                                                         : 0;
  }
  const bool repeats_scalar =
      op.opcode == Opcode::kBroadcastInDim && op.operand_shape(0).dims.empty();
  if (repeats_scalar ||
      (!has_short_rows(op.result()) && std::ranges::none_of(op.operands, has_short_rows))) {
    return 0;
  }
  return kShuffling * std::max(vectors, InstructionsOf(op, machine));
}

// In instructions, or nothing if that is too little.
double GainOf(const LoopCopy& copy, const Batch& batch, const CpuMachine& machine) {
  double gain = 0;
  double work = 0;
  ForEachRun(copy.block, [&](const Op& op, double runs) {
    gain += runs * GainOf(op, batch, machine);
    work += runs * InstructionsOf(op, machine);
  });
  for (const Value* array : ir::Join(ir::ArgumentsOf(copy.block), copy.block.results)) {
    if (Moves(array, batch)) gain -= kTransposing * VectorsOf(array, machine);
  }
  // A last vector that is not full costs as much as the others.
  const int64_t lanes = machine.vectors.bytes / 4;
  gain -= work * static_cast<double>(batch.size % lanes != 0 ? lanes : 0) /
          static_cast<double>(batch.size);
  return gain > kLeastGain * work ? gain : 0;
}

// Writes a block again, with the batch last in each array.
class Reorderer {
 public:
  Reorderer(const Batch& batch, ir::Block& to) : batch_(batch), b_(to) {}

  Values Write(const ir::Block& from, const Values& arguments) {
    for (const auto& argument : from.arguments) moved_[argument.get()] = arguments[argument->index];
    for (const auto& op : from.ops) {
      b_.set_location(op->location);
      const Values results = TakesAnyOrder(*op, batch_) ? WriteOp(*op) : WriteAsItWas(*op);
      for (const auto& result : op->results) moved_[result.get()] = results[result->index];
    }
    return Moved(from.results);
  }

 private:
  Values Moved(Values values) const {
    for (Value*& value : values) value = moved_.at(value);
    return values;
  }

  Dims Order(const Value* array) const { return OrderOf(array, batch_); }
  // By old dimension, the new one.
  Dims Places(const Value* array) const { return ir::InversePermutation(Order(array)); }
  Shape ShapeOf(const Value* array) const {
    return array->shape.WithDims(ir::Pick(array->shape.dims, Order(array)));
  }

  Values WriteAsItWas(const Op& op) {
    Values operands;
    for (const Value* x : op.operands) operands.push_back(b_.Transpose(moved_.at(x), Places(x)));
    Values results = ir::ResultsOf(*b_.Clone(op, std::move(operands)));
    for (Value*& result : results) result = b_.Transpose(result, Order(op.result(result->index)));
    return results;
  }

  Values WriteOp(const Op& op) {
    if (op.opcode == Opcode::kDotGeneral && batch_.Touches(op)) return {WriteDot(op)};
    const bool is_control = ir::IsLoopOrCase(op.opcode);
    Op& copy = is_control ? *b_.Create(op.opcode, Moved(op.operands),
                                       ir::ShapesOf(ir::ResultsOf(op)), op.attributes)
                          : *b_.Clone(op, Moved(op.operands));
    for (const auto& result : op.results) copy.result(result->index)->shape = ShapeOf(result.get());
    if (is_control) {
      for (const ir::Block& region : op.regions) {
        ir::Block& to = copy.regions.emplace_back();
        for (const auto& argument : region.arguments) to.AddArgument(ShapeOf(argument.get()));
        to.results = Reorderer(batch_, to).Write(region, ir::ArgumentsOf(to));
      }
    } else if (batch_.Touches(op)) {
      Renumber(op, copy);
    }
    return ir::ResultsOf(copy);
  }

  // Gives the attributes and the starts of `copy` the new order.
  void Renumber(const Op& op, Op& copy) const {
    const Value* first = op.operands.empty() ? op.result() : op.operands[0];
    const auto has = [&](Attr attr) { return op.attributes.Find(attr) != nullptr; };
    const auto rename = [&](Attr attr, const Value* array, bool sorts = true) {
      if (!has(attr)) return;
      Dims dims = ir::Pick(Places(array), op.Ints(attr));
      if (sorts) std::ranges::sort(dims);
      copy.attributes.Set(attr, dims);
    };
    const auto relate = [&](Attr attr, const Value* from, const Value* to) {
      if (has(attr))
        copy.attributes.Set(attr, ir::Pick(Places(to), ir::Pick(op.Ints(attr), Order(from))));
    };
    for (const Attr attr :
         {Attr::kStartIndices, Attr::kLimitIndices, Attr::kStrides, Attr::kSliceSizes,
          Attr::kEdgePaddingLow, Attr::kEdgePaddingHigh, Attr::kInteriorPadding}) {
      if (has(attr)) copy.attributes.Set(attr, ir::Pick(op.Ints(attr), Order(first)));
    }
    for (const Attr attr : {Attr::kDimension, Attr::kIotaDimension}) {
      if (has(attr)) copy.attributes.Set(attr, Places(first)[op.Int(attr)]);
    }
    for (const Attr attr :
         {Attr::kDimensions, Attr::kCollapsedSliceDims, Attr::kInsertedWindowDims})
      rename(attr, first);
    relate(Attr::kBroadcastDimensions, first, op.result());
    relate(Attr::kPermutation, op.result(), first);
    if (op.opcode == Opcode::kDynamicSlice || op.opcode == Opcode::kDynamicUpdateSlice) {
      const auto starts = copy.operands.end() - first->shape.rank();
      std::ranges::copy(ir::Pick(Values(starts, copy.operands.end()), Order(first)), starts);
    }
    if (op.opcode != Opcode::kGather && op.opcode != Opcode::kScatter) return;

    const bool is_gather = op.opcode == Opcode::kGather;
    const Value* starts = op.operands[op.results.size()];
    rename(is_gather ? Attr::kOffsetDims : Attr::kUpdateWindowDims, SteppedArray(op));
    rename(is_gather ? Attr::kStartIndexMap : Attr::kScatterDimsToOperandDims, first, false);
    if (const int64_t dim = op.Int(Attr::kIndexVectorDim); dim < starts->shape.rank())
      copy.attributes.Set(Attr::kIndexVectorDim, Places(starts)[dim]);
    const Attr own = is_gather ? Attr::kOperandBatchingDims : Attr::kInputBatchingDims;
    const Attr paired =
        is_gather ? Attr::kStartIndicesBatchingDims : Attr::kScatterIndicesBatchingDims;
    const Dims renamed = ir::Pick(Places(first), op.Ints(own));
    Dims by_dimension = ir::Sequence(std::ssize(renamed));
    std::ranges::sort(by_dimension, {}, [&](int64_t i) { return renamed[i]; });
    rename(own, first);
    copy.attributes.Set(paired, ir::Pick(Places(starts), ir::Pick(op.Ints(paired), by_dimension)));
  }

  // A dot would put the batch first, so it becomes a sum of products.
  Value* WriteDot(const Op& op) {
    const ir::DotSide sides[] = {ir::SideOf(op, 0), ir::SideOf(op, 1)};
    const Dims lengths = ir::Pick(op.operand_shape(0).dims, sides[0].summed);
    const Dims summed = ir::Sequence(std::ssize(lengths));
    const Dims products = ir::Join(lengths, ShapeOf(op.result()).dims);
    const Dims kept = ir::Pick(ir::OtherDims(std::ssize(products), summed), Places(op.result()));
    const int64_t batch_rank = std::ssize(sides[0].batching);
    Values factors;
    int64_t next_free = batch_rank;
    for (const int side : {0, 1}) {
      const auto& [batching, own_summed, free] = sides[side];
      const Dims in_result =
          ir::Join(ir::Sequence(batch_rank), ir::Sequence(std::ssize(free), next_free));
      next_free += std::ssize(free);
      const Dims mapping =
          ir::Pick(ir::Join(ir::Pick(kept, in_result), summed),
                   ir::InversePermutation(ir::Join(ir::Join(batching, free), own_summed)));
      const Value* x = op.operands[side];
      factors.push_back(b_.Broadcast(moved_.at(x), products, ir::Pick(mapping, Order(x))));
    }
    Value* terms = b_.Binary(Opcode::kMultiply, factors[0], factors[1]);
    if (summed.empty()) return terms;
    const ElementType type = op.shape().type;
    Op* sum =
        b_.Reduce({terms}, {b_.Splat({type, {}}, 0)}, summed, ir::BinaryRegion(Opcode::kAdd, type));
    sum->attributes.Set(Attr::kFusesProducts, int64_t{1});
    return sum->result();
  }

  const Batch& batch_;
  ir::Builder b_;
  absl::flat_hash_map<const Value*, Value*> moved_;
};

ir::Replacement Reorder(const Op& loop, const CpuMachine& machine, ir::Builder& b) {
  const int64_t least_size = machine.vectors.bytes / 4;
  if (!IsWorthSearching(loop, least_size)) return {};
  const LoopCopy copy(loop);
  for (const Batch& batch : copy.FindBatches(least_size)) {
    if (GainOf(copy, batch, machine) == 0) continue;
    ir::Block moved;
    Values operands;
    for (const auto& argument : copy.block.arguments) {
      operands.push_back(
          b.Transpose(loop.operands[argument->index], OrderOf(argument.get(), batch)));
      moved.AddArgument(operands.back()->shape);
    }
    moved.results = Reorderer(batch, moved).Write(copy.block, ir::ArgumentsOf(moved));
    Values results = b.Inline(moved, operands);
    for (size_t i = 0; i < results.size(); ++i) {
      results[i] =
          b.Transpose(results[i], ir::InversePermutation(OrderOf(copy.block.results[i], batch)));
    }
    return results;
  }
  return {};
}

bool ReorderIn(ir::Block& block, const CpuMachine& machine) {
  bool changed = false;
  ir::RewriteBlock(block, [&](Op& op, ir::Builder& b) {
    ir::Replacement results = Reorder(op, machine, b);
    changed = changed || results;
    if (!results && ir::IsLoopOrCase(op.opcode)) {
      for (ir::Block& region : op.regions) changed = ReorderIn(region, machine) || changed;
    }
    return results;
  });
  return changed;
}

}  // namespace

void PutBatchesLast(ir::Block& main, const CpuMachine& machine) {
  if (!ReorderIn(main, machine)) return;
  passes::Simplify(main);
  passes::MergeDuplicates(main);
}

}  // namespace tilerun::cpu
