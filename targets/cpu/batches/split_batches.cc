#include <algorithm>
#include <optional>
#include <utility>

#include "base/arithmetic.h"
#include "compiler/ir/builtins.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/cost.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/threshold.h"
#include "compiler/ir/uses.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/same_work.h"
#include "targets/cpu/batches/batch.h"
#include "targets/cpu/batches/batch_work.h"
#include "targets/cpu/blocks/block_loop.h"
#include "targets/cpu/engines.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;
using ir::Value;
using ir::Values;

// Work counts vector instructions. A block must be worth waking a thread.
constexpr ir::Threshold<double> kLeastBlockWork(40'000);
// From this much, threads share a product well as it is, and each reads a part of its weights.
constexpr double kSharedWork = 100'000;
constexpr double kMostSharedPart = 0.3;
// What splitting may add to the work: for the first two blocks, and for all.
constexpr double kMostWasteOfTwo = 0.3;
constexpr double kMostWaste = 0.15;
constexpr double kWorkOfLibraryCall = 500;
constexpr double kWorkToPackVector = 3;
constexpr double kWorkToCopyVector = 3;
constexpr int64_t kMostBlocks = 256;
constexpr int64_t kMostBlockBytes = 8 << 20;

// Whether two values, of a loop's two regions, are the same function of its arguments.
class SameValues {
 public:
  bool operator()(const Value* x, const Value* y) {
    if (x->index != y->index || x->shape != y->shape) return false;
    if (x->producer == nullptr || y->producer == nullptr) return x->producer == y->producer;
    if (known_.contains({x->producer, y->producer})) return true;
    if (depth_ == kMostDepth || !passes::DoSameWork(*x->producer, *y->producer)) return false;
    ++depth_;
    const bool same =
        std::ranges::equal(x->producer->operands, y->producer->operands, std::ref(*this));
    --depth_;
    if (same) known_.insert({x->producer, y->producer});
    return same;
  }

 private:
  static constexpr int kMostDepth = 64;
  int depth_ = 0;
  absl::flat_hash_set<std::pair<const Op*, const Op*>> known_;
};

const Value* Unspread(const Value* value) {
  for (value = ir::BaseOf(value); ir::ProducerIf(value, Opcode::kBroadcastInDim) != nullptr;)
    value = ir::BaseOf(value->producer->operands[0]);
  return value;
}

// `vmap` makes a loop go on while any member would, and has selects keep the carries of the others.
// A block may then stop when its own members have. This gives the op that asks, if the loop is so.
const Op* QuestionOfIdlingLoop(const Op& loop, const Batch& batch) {
  const Op* any = ir::ProducerIf(loop.regions[0].results[0], Opcode::kReduce);
  if (any == nullptr || ir::SoleBinaryOp(any->regions[0]) != Opcode::kOr ||
      ir::SplatInteger(any->operands[1]) != 0) {
    return nullptr;
  }
  const Value* asked = Unspread(any->operands[0]);
  const ir::Block& body = loop.regions[1];
  SameValues same;
  for (size_t i = 0; i < body.results.size(); ++i) {
    const Op* select = ir::ProducerIf(body.results[i], Opcode::kSelect);
    if (select == nullptr || select->operands[2] != body.argument(i)) return nullptr;
    const Value* guard = Unspread(select->operands[0]);
    if (batch.DimOf(guard) != batch.DimOf(asked) || !same(asked, guard)) return nullptr;
  }
  return any;
}

bool AreMembersIndependent(const LoopCopy& copy, const Batch& batch) {
  absl::flat_hash_set<const Op*> mixing = batch.mixing;
  ForEachRun(copy.block, [&](const Op& op, double) {
    if (op.opcode == Opcode::kWhile) mixing.erase(QuestionOfIdlingLoop(op, batch));
    if (op.opcode == Opcode::kConstant) mixing.erase(&op);
  });
  return mixing.empty();
}

// Whether several threads may each run all of it.
bool MayRepeat(const Op& loop) {
  bool may = !ir::HasSideEffect(loop);
  for (const ir::Block& region : loop.regions) {
    ir::Walk(region, [&](const Op& op) {
      may = may && !ir::IsCollective(op.opcode) && op.opcode != Opcode::kDeviceId &&
            (op.opcode != Opcode::kCustomCall || ir::IsMatrixRoutine(op));
    });
  }
  return may;
}

struct Work {
  double divided = 0;            // Among the blocks.
  double repeated = 0;           // By each of them.
  double shared = 0;             // The part of `divided` that threads share anyway.
  double copying = 0;            // Of carries, into the blocks and out.
  int64_t bytes = 0;             // Of those.
  bool runs_along_rows = false;  // Of a matrix, which should not be cut within a vector.
};

Work WorkOf(const LoopCopy& copy, const Batch& batch, const CpuMachine& machine) {
  Work work;
  ForEachRun(copy.block, [&](const Op& op, double runs) {
    const double instructions = InstructionsOf(op, machine);
    if (instructions == 0) return;
    if (!batch.Touches(op)) {
      work.repeated += runs * instructions;
      return;
    }
    work.divided += runs * instructions;
    // A short array leaves an op waiting for the one before.
    double fixed = ir::IsElementwise(op.opcode) ? InstructionsPerVector(op, machine) / 2 : 2;
    const bool is_call = IsLibraryCall(op);
    if (is_call) fixed += kWorkOfLibraryCall;
    const auto weights =
        std::ranges::find_if_not(op.operands, [&](const Value* x) { return batch.IsIn(x); });
    if (ir::KindOf(op.opcode) == ir::OpKind::kProduct && weights != op.operands.end()) {
      fixed += VectorsOf(*weights, machine) * (is_call ? kWorkToPackVector : 1);
      if (instructions > kSharedWork) work.shared += runs * instructions;
    }
    work.repeated += runs * fixed;
  });
  for (const auto& argument : copy.block.arguments) {
    const bool is_carry = argument->index < std::ssize(copy.block.results);
    const double moved = kWorkToCopyVector * VectorsOf(argument.get(), machine);
    if (batch.IsIn(argument.get())) {
      work.copying += moved;
      const int64_t dim = batch.DimOf(argument.get());
      work.runs_along_rows |= dim > 0 && dim + 1 == argument->shape.rank();
      work.bytes += argument->shape.byte_size();
    } else if (is_carry) {
      work.repeated += moved;
    }
  }
  return work;
}

// How many members a block should have. Nothing if the loop is best left whole.
std::optional<int64_t> BlockSize(const Work& work, int64_t members, const CpuMachine& machine) {
  if (work.shared > kMostSharedPart * work.divided) return std::nullopt;
  const int64_t lanes = machine.vectors.bytes / 4;
  std::optional<int64_t> best;
  for (int64_t wanted = 2; wanted <= std::min(members, kMostBlocks); wanted *= 2) {
    int64_t size = CeilDiv(members, wanted);
    if (members >= 4 * lanes || work.runs_along_rows) size = RoundUp(size, lanes);
    const auto blocks = static_cast<double>(CeilDiv(members, size));
    const double each = work.divided * static_cast<double>(size) / static_cast<double>(members);
    const double waste =
        (blocks * (each + work.repeated) + work.copying) / (work.divided + work.repeated) - 1;
    if (each < kLeastBlockWork || size >= members) break;
    if (waste <= (wanted == 2 ? kMostWasteOfTwo : kMostWaste) &&
        work.bytes / members * size <= kMostBlockBytes) {
      best = size;
    }
  }
  return best;
}

Value* SliceAlong(ir::Builder& b, Value* x, int64_t dim, Value* start, int64_t size) {
  Values operands(x->shape.rank() + 1, Number(b, 0));
  operands[0] = x;
  operands[dim + 1] = start;
  Dims sizes = x->shape.dims;
  sizes[dim] = size;
  return b.CreateOne(Opcode::kDynamicSlice, operands, x->shape.WithDims(sizes),
                     {{Attr::kSliceSizes, sizes}});
}

// Makes a block work on `size` members. The number of the first is its new last argument.
void Narrow(ir::Block& block, Batch& batch, int64_t size) {
  const auto narrow = [&](const auto& values) {
    for (const auto& value : values) {
      if (batch.IsIn(value.get())) value->shape.dims[batch.DimOf(value.get())] = size;
    }
  };
  narrow(block.arguments);
  Value* first = block.AddArgument({ElementType::kS32, {}});
  ir::RewriteBlock(block, [&](Op& op, ir::Builder& b) -> ir::Replacement {
    const int64_t dim = op.results.empty() ? Batch::kAbsent : batch.DimOf(op.result());
    const auto replace_with = [&](Value* value) {
      batch.dims[value] = dim;
      return ir::ReplaceWith(value);
    };
    if (op.opcode == Opcode::kConstant && dim != Batch::kAbsent)
      return replace_with(SliceAlong(b, b.Clone(op, {})->result(), dim, first, size));
    narrow(op.results);
    if (op.opcode == Opcode::kIota && op.Int(Attr::kIotaDimension) == dim) {
      const Shape numbers = op.shape().WithType(ElementType::kS32);
      Value* start = b.Broadcast(first, numbers.dims);
      return replace_with(
          b.Convert(b.Binary(Opcode::kAdd, start, b.Iota(numbers, dim)), op.shape().type));
    }
    if (ir::IsLoopOrCase(op.opcode)) {
      op.operands.push_back(first);
      for (ir::Block& region : op.regions) Narrow(region, batch, size);
    }
    for (const Attr attr : {Attr::kLimitIndices, Attr::kSliceSizes}) {
      if (op.attributes.Find(attr) == nullptr) continue;
      const int64_t along = batch.DimOf(op.operands[0]);
      if (along == Batch::kAbsent) continue;
      Dims sizes = op.Ints(attr);
      sizes[along] = std::min(sizes[along], size);
      op.attributes.Set(attr, sizes);
    }
    return {};
  });
}

// Each result is a stack of the blocks' own. If the last block would reach past the batch, it
// starts earlier.
Values WriteBlocks(const Op& loop, LoopCopy& copy, Batch& batch, int64_t size, ir::Builder& outer) {
  const int64_t count = CeilDiv(batch.size, size);
  Dims dims;
  for (const auto& argument : copy.block.arguments) dims.push_back(batch.DimOf(argument.get()));
  Values stacks;
  for (const auto& result : loop.results) {
    Shape shape = result->shape;
    const int64_t dim = dims[result->index];
    if (dim == Batch::kAbsent) shape.dims = {count * shape.element_count()};
    if (dim != Batch::kAbsent) shape.dims[dim] = count * size;
    stacks.push_back(outer.CreateOne(Opcode::kUndefined, {}, shape));
  }

  Narrow(copy.block, batch, size);
  const auto write_trip = [&](Value* trip, Values carries, const Values& reads, ir::Builder& b) {
    Value* place = Apply(b, Opcode::kMultiply, trip, size);
    Value* first = Apply(b, Opcode::kMinimum, place, batch.size - size);
    Values operands = reads;
    for (size_t i = 0; i < reads.size(); ++i) {
      if (dims[i] != Batch::kAbsent) operands[i] = SliceAlong(b, reads[i], dims[i], first, size);
    }
    operands.push_back(first);
    const Values results = b.Inline(copy.block, operands);
    for (size_t i = 0; i < carries.size(); ++i) {
      Value* part = results[i];
      Values starts(carries[i]->shape.rank(), Number(b, 0));
      if (dims[i] == Batch::kAbsent) {
        part = b.Reshape(part, {part->shape.element_count()});
        starts[0] = Apply(b, Opcode::kMultiply, trip, part->shape.element_count());
      } else {
        starts[dims[i]] = place;
      }
      carries[i] = b.DynamicUpdateSlice(carries[i], part, starts);
    }
    return carries;
  };
  Values results = WriteBlockLoop(count, count, stacks, loop.operands, write_trip, outer);

  for (size_t i = 0; i < results.size(); ++i) {
    const Shape& shape = loop.result(i)->shape;
    if (dims[i] == Batch::kAbsent) {
      results[i] =
          outer.Reshape(outer.SliceInDim(results[i], 0, 0, shape.element_count()), shape.dims);
    } else if (const int64_t twice = count * size - batch.size; twice > 0) {
      const int64_t last = (count - 1) * size;
      Value* before = outer.SliceInDim(results[i], dims[i], 0, last);
      results[i] = outer.Concatenate(
          {before, outer.SliceInDim(results[i], dims[i], last + twice, last + size)}, dims[i]);
    }
  }
  return results;
}

ir::Replacement Split(const Op& loop, const CpuMachine& machine, ir::Builder& b) {
  if (!IsWorthSearching(loop, 2) || !MayRepeat(loop)) return {};
  LoopCopy copy(loop);
  std::vector<Batch> batches = copy.FindBatches(2);
  std::erase_if(batches, [&](const Batch& batch) { return !AreMembersIndependent(copy, batch); });
  if (batches.empty()) return {};

  // Later passes spare much of the work, and hide the selects that show a loop to be idle.
  const LoopCopy spared(loop, [](ir::Block& block) {
    passes::GuardUpdates(block);
    ir::RemoveDeadOps(block);
    passes::HoistInvariants(block);
  });
  for (const Batch& twin : spared.FindBatches(2)) {
    const auto batch = std::ranges::find_if(batches, [&](const Batch& x) {
      return std::ranges::equal(copy.block.results, spared.block.results,
                                [&](Value* y, Value* z) { return x.DimOf(y) == twin.DimOf(z); });
    });
    if (batch == batches.end()) continue;
    if (const auto size = BlockSize(WorkOf(spared, twin, machine), twin.size, machine))
      return WriteBlocks(loop, copy, *batch, *size, b);
  }
  return {};
}

}  // namespace

void SplitBatches(ir::Block& main, const CpuMachine& machine) {
  ir::RewriteBlock(main, [&](Op& op, ir::Builder& b) {
    ir::Replacement blocks = Split(op, machine, b);
    if (!blocks && ir::IsLoopOrCase(op.opcode)) {
      for (ir::Block& region : op.regions) SplitBatches(region, machine);
    }
    return blocks;
  });
}

}  // namespace tilerun::cpu
