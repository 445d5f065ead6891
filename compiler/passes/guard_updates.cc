#include <algorithm>
#include <optional>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/restore_order.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/threshold.h"
#include "compiler/ir/uses.h"
#include "compiler/loops/index_maps.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/windows.h"

namespace tilerun::passes {
namespace {

using ir::Attr;
using ir::Builder;
using ir::Op;
using ir::Opcode;
using ir::Value;
using ir::Values;

// A smaller array is a few vectors, which a select takes no longer over than a guard would.
constexpr ir::Threshold<int64_t> kLeastBytes(256);
// How many times larger than its windows an array must be.
constexpr ir::Threshold<int64_t> kLeastRatio(4);
// A select passes over about this many elements in the time of one scattered write.
constexpr ir::Threshold<int64_t> kLeastElementsPerWrite(32);
constexpr size_t kMaxLinks = 64;
constexpr int kMaxSlicedDepth = 4;

// An op that changes parts of an array: an update, or a loop or a case that may hold some.
struct Link {
  Op* op;
  int operand;
  int result;

  Value* before() const { return op->operands[operand]; }
  Value* after() const { return op->result(result); }
  bool has_blocks() const { return ir::IsLoopOrCase(op->opcode); }

  // The regions that make the result, and their argument for the operand.
  std::span<ir::Block> blocks() const {
    return std::span(op->regions).subspan(op->opcode == Opcode::kWhile ? 1 : 0);
  }
  int argument() const { return op->opcode == Opcode::kWhile ? operand : operand - 1; }
};
using Chain = std::vector<Link>;  // From the last to the first.

Chain ChainOf(const Value* value);

Value* RootOf(Value* value) {
  const Chain chain = ChainOf(value);
  return chain.empty() ? value : chain.back().before();
}

std::optional<Link> LinkOf(const Value* value) {
  Op* op = value->producer;
  if (op == nullptr) return std::nullopt;
  if (op->opcode == Opcode::kWhile) return Link{op, value->index, value->index};
  if (op->opcode == Opcode::kCase) {
    const Value* root = RootOf(op->regions[0].results[value->index]);
    if (root->producer == nullptr) return Link{op, root->index + 1, value->index};
  }
  if (ir::KindOf(op->opcode) != ir::OpKind::kUpdate || op->results.size() != 1 ||
      UpdatesOf(*op)->shape.element_count() == 0) {
    return std::nullopt;
  }
  return Link{op, 0, 0};
}

Chain ChainOf(const Value* value) {
  Chain chain;
  for (auto link = LinkOf(value); link && chain.size() < kMaxLinks; link = LinkOf(link->before())) {
    chain.push_back(*link);
  }
  return chain;
}

// Cuts both chains at the last array that the two values are made from, if there is one.
bool CutAtCommonArray(const Value* x, Chain& xs, const Value* y, Chain& ys) {
  for (size_t i = 0; i <= xs.size(); ++i) {
    for (size_t j = 0; j <= ys.size(); ++j) {
      if ((i == 0 ? x : xs[i - 1].before()) != (j == 0 ? y : ys[j - 1].before())) continue;
      xs.resize(i);
      ys.resize(j);
      return true;
    }
  }
  return false;
}

// The elements that one run of each update touches.
int64_t WindowElements(const Chain& chain) {
  int64_t elements = 0;
  for (const Link& link : chain) {
    if (!link.has_blocks()) {
      elements += UpdatesOf(*link.op)->shape.element_count();
      continue;
    }
    for (const ir::Block& block : link.blocks())
      elements += WindowElements(ChainOf(block.results[link.result]));
  }
  return elements;
}

bool IsSparse(int64_t window_elements, const Shape& array) {
  return array.byte_size() >= kLeastBytes && window_elements <= array.element_count() / kLeastRatio;
}

// If the condition is the same within each of a scatter's batches, the dimensions of the starts
// that it varies along.
std::optional<Dims> AlongStarts(const Op& update, const Value* condition) {
  const Op* broadcast = ir::ProducerIf(condition, Opcode::kBroadcastInDim);
  if (update.opcode != Opcode::kScatter || broadcast == nullptr) return std::nullopt;
  const loops::WindowMap map = loops::WindowMap::OfScatter(update);
  if (map.started_dimensions.empty()) return std::nullopt;
  Dims along;
  for (const int64_t d : broadcast->Ints(Attr::kBroadcastDimensions)) {
    const auto batch = std::ranges::find(map.operand_batching, d);
    if (batch == map.operand_batching.end()) return std::nullopt;
    along.push_back(map.starts_batching[batch - map.operand_batching.begin()]);
  }
  return along;
}

// Whether the link can be made to leave alone the elements for which the condition fails. A loop or
// a case must not read them, as that might change its other results.
bool CanGuard(const Link& link, const Value* condition) {
  if (!link.has_blocks()) return Overwrites(*link.op) || AlongStarts(*link.op, condition);
  if (ir::ProducerIf(condition, Opcode::kBroadcastInDim) == nullptr) return false;
  if (link.op->opcode == Opcode::kWhile) {
    const ir::Block& test = link.op->regions[0];
    if (ir::Uses(test).Count(test.argument(link.argument())) > 0) return false;
  }
  return std::ranges::all_of(link.blocks(), [&](const ir::Block& block) {
    const ir::Uses uses(block);
    const Value* argument = block.argument(link.argument());
    return RootOf(block.results[link.result]) == argument && uses.Count(argument) == 1 &&
           std::ranges::all_of(ChainOf(block.results[link.result]), [&](const Link& inner) {
             return uses.Count(inner.after()) == 1 && CanGuard(inner, condition);
           });
  });
}

// Whether `value` can be computed before `op`.
bool MayPrecede(const Value* value, const Op* op) {
  absl::flat_hash_set<const Op*> seen;
  for (std::vector<const Op*> open = {value->producer}; !open.empty();) {
    const Op* next = open.back();
    open.pop_back();
    if (next == nullptr || !seen.insert(next).second) continue;
    if (next == op || ir::HasSideEffect(*next)) return false;
    for (const Value* operand : next->operands) open.push_back(operand->producer);
  }
  return true;
}

// Where a condition holds, or where it fails.
struct Guard {
  Value* condition;
  bool holds;

  Value* Select(Builder& b, Value* flags, Value* inside, Value* outside) const {
    return holds ? b.Select(flags, inside, outside) : b.Select(flags, outside, inside);
  }
};

Value* ApplyGuarded(Builder& b, const Link& link, Guard guard, Value* array);

// Changes the loop or the case itself, which then comes before some of its operands.
void GuardBlocks(const Link& link, Guard guard, Value* array) {
  const Op& broadcast = *guard.condition->producer;
  link.op->operands[link.operand] = array;
  link.op->operands.push_back(broadcast.operands[0]);
  for (ir::Block& region : link.op->regions) region.AddArgument(broadcast.operand_shape(0));
  for (ir::Block& block : link.blocks()) {
    Builder b(block, link.op->location);
    guard.condition = b.Clone(broadcast, {block.arguments.back().get()})->result();
    Value* value = block.argument(link.argument());
    const Chain chain = ChainOf(block.results[link.result]);
    for (const Link& inner : std::views::reverse(chain))
      value = ApplyGuarded(b, inner, guard, value);
    block.results[link.result] = value;
    ir::RestoreOrder(block);
    ir::RemoveDeadOps(block);
  }
}

// Makes the link's changes to `array`, but only within the guard.
Value* ApplyGuarded(Builder& b, const Link& link, Guard guard, Value* array) {
  const Op& op = *link.op;
  if (link.has_blocks()) {
    GuardBlocks(link, guard, array);
    return link.after();
  }
  if (const std::optional<Dims> along = AlongStarts(op, guard.condition)) {
    // A scatter drops a window that starts before its array.
    Value* starts = op.operands[1];
    if (!IsSigned(starts->shape.type)) starts = b.Convert(starts, ElementType::kS64);
    Value* flags = b.Broadcast(guard.condition->producer->operands[0], starts->shape.dims, *along);
    starts = guard.Select(b, flags, starts, b.IntegerSplat(starts->shape, -1));
    return b.Clone(op, {array, starts, UpdatesOf(op)})->result();
  }
  Value* flags = ReadWindows(b, op, guard.condition);
  return WriteWindows(b, op, array,
                      guard.Select(b, flags, UpdatesOf(op), ReadWindows(b, op, array)));
}

// Puts back in `array`, outside the guard, what an update changed.
Value* Undo(Builder& b, const Op& update, Guard guard, Value* array) {
  Value* flags = ReadWindows(b, update, guard.condition);
  Value* now = ReadWindows(b, update, array);
  Value* before = ReadWindows(b, update, update.operands[0]);
  return WriteWindows(b, update, array, guard.Select(b, flags, now, before));
}

// An array, and the dimensions that it runs along where it is broadcast.
struct Source {
  Value* value;
  Dims along;
};

Source SourceOf(Value* value, const Dims& along) {
  const Op* broadcast = ir::ProducerIf(value, Opcode::kBroadcastInDim);
  if (broadcast == nullptr) return {value, along};
  return {broadcast->operands[0], ir::Pick(along, broadcast->Ints(Attr::kBroadcastDimensions))};
}

// A condition that singles out one place along a dimension, for each element of `places`.
struct OneHot {
  int64_t dimension;
  Source places;
  bool is_equal;
};

std::optional<OneHot> OneHotOf(Value* condition) {
  const Source flags = SourceOf(condition, ir::Sequence(condition->shape.rank()));
  const Op* compare = ir::ProducerIf(flags.value, Opcode::kCompare);
  if (compare == nullptr) return std::nullopt;
  const auto direction = static_cast<ir::Direction>(compare->Int(Attr::kComparisonDirection));
  const ElementType type = compare->operand_shape(0).type;
  if ((direction != ir::Direction::kEq && direction != ir::Direction::kNe) || !IsInteger(type) ||
      BitWidth(type) < 32 || flags.value->shape.element_count() > int64_t{1} << 31) {
    return std::nullopt;
  }
  for (const int side : {0, 1}) {
    const Source counts = SourceOf(compare->operands[side], flags.along);
    const Source places = SourceOf(compare->operands[1 - side], flags.along);
    const Op* iota = ir::ProducerIf(counts.value, Opcode::kIota);
    if (iota == nullptr) continue;
    const int64_t dimension = counts.along[iota->Int(Attr::kIotaDimension)];
    if (!ir::Contains(places.along, dimension) && std::ranges::is_sorted(places.along))
      return OneHot{dimension, places, direction == ir::Direction::kEq};
  }
  return std::nullopt;
}

// A scatter to those places, for its windows alone.
const Op& ScatterTo(Builder& b, const OneHot& hot, Value* array) {
  const auto& [places, batching] = hot.places;
  const Dims window = ir::Pick(
      array->shape.dims, ir::OtherDims(array->shape.rank(), ir::Join(batching, {hot.dimension})));
  Value* updates = b.CreateOne(Opcode::kUndefined, {},
                               array->shape.WithDims(ir::Join(places->shape.dims, window)));
  const int64_t rank = places->shape.rank();
  return *b.Create(Opcode::kScatter, {array, places, updates}, {{array->shape}},
                   {{Attr::kUpdateWindowDims, ir::Sequence(std::ssize(window), rank)},
                    {Attr::kInsertedWindowDims, Dims{hot.dimension}},
                    {Attr::kInputBatchingDims, batching},
                    {Attr::kScatterIndicesBatchingDims, ir::Sequence(rank)},
                    {Attr::kScatterDimsToOperandDims, Dims{hot.dimension}},
                    {Attr::kIndexVectorDim, rank}});
}

class UpdateGuarder {
 public:
  // The block's first `carry_count` arguments are those of a loop.
  UpdateGuarder(ir::Block& block, int carry_count) : block_(block), carry_count_(carry_count) {
    for (const auto& op : block.ops) {
      for (const Value* operand : op->operands) ++uses_[operand];
    }
    for (const Value* result : block.results) ++uses_[result];
  }

  void Run() {
    ir::RewriteBlock(block_, [&](Op& op, Builder& b) -> ir::Replacement {
      if (op.opcode != Opcode::kSelect || op.shape().byte_size() < kLeastBytes) return {};
      Value* guarded = SelectOfUpdates(op, b);
      if (guarded == nullptr) guarded = SelectOfOneSlice(op, b);
      if (guarded == nullptr) return {};
      const int count = uses_[op.result()];
      uses_[guarded] = count;
      changed_ = true;
      return ir::ReplaceWith(guarded);
    });
    if (!changed_) return;
    ir::RestoreOrder(block_);
    ir::RemoveDeadOps(block_);
  }

 private:
  // How many of the last links can be guarded. Others read what the earlier ones make.
  size_t GuardedCount(const Chain& chain, const Value* condition) {
    return std::ranges::find_if_not(chain,
                                    [&](const Link& link) {
                                      return uses_[link.after()] <= 1 &&
                                             CanGuard(link, condition) &&
                                             (!link.has_blocks() || MayPrecede(condition, link.op));
                                    }) -
           chain.begin();
  }

  // One side's updates are guarded, or made and then undone. The other side's come after them.
  Value* SelectOfUpdates(const Op& select, Builder& b) {
    Value* condition = select.operands[0];
    Chain chains[] = {ChainOf(select.operands[1]), ChainOf(select.operands[2])};
    if (!CutAtCommonArray(select.operands[1], chains[0], select.operands[2], chains[1]) ||
        !IsSparse(WindowElements(chains[0]) + WindowElements(chains[1]), select.shape())) {
      return nullptr;
    }
    for (const int side : {0, 1}) {
      const Chain& first = chains[side];
      const Chain& second = chains[1 - side];
      const std::span guarded = std::span(first).first(GuardedCount(first, condition));
      const std::span undone = std::span(first).subspan(guarded.size());
      if (first.empty() || std::ranges::any_of(undone, &Link::has_blocks) ||
          std::ranges::any_of(second, &Link::has_blocks) ||
          GuardedCount(second, condition) < second.size()) {
        continue;
      }
      const Guard guard = {condition, side == 0};
      --uses_[first.back().before()];
      Value* array = undone.empty() ? first.back().before() : undone[0].after();
      const size_t first_new_op = block_.ops.size();
      for (const Link& link : undone) array = Undo(b, *link.op, guard, array);
      for (const Link& link : std::views::reverse(guarded))
        array = ApplyGuarded(b, link, guard, array);
      for (const Link& link : std::views::reverse(second))
        array = ApplyGuarded(b, link, {condition, !guard.holds}, array);
      for (const auto& op : std::span(block_.ops).subspan(first_new_op)) {
        if (ir::KindOf(op->opcode) == ir::OpKind::kLookup) ++uses_[op->operands[0]];
        uses_[op->result()] = 1;
      }
      return array;
    }
    return nullptr;
  }

  // where(arange(n) == i, y, x), for a carry x.
  Value* SelectOfOneSlice(const Op& select, Builder& b) {
    const std::optional<OneHot> hot = OneHotOf(select.operands[0]);
    if (!hot) return nullptr;
    Value* array = select.operands[hot->is_equal ? 2 : 1];
    const Value* root = RootOf(array);
    const int64_t slice = array->shape.element_count() / array->shape.dims[hot->dimension];
    if (root->producer != nullptr || root->index >= carry_count_ || !IsSparse(slice, array->shape))
      return nullptr;
    int64_t per_write = 1;
    for (const int64_t size : array->shape.dims | std::views::drop(hot->dimension))
      per_write *= size;
    if (per_write < kLeastElementsPerWrite) return nullptr;
    const Op& scatter = ScatterTo(b, *hot, array);
    return WriteWindows(b, scatter, array,
                        WindowsOf(b, scatter, select.operands[hot->is_equal ? 1 : 2], 0));
  }

  // Computes no more than the windows of what nothing else uses.
  Value* WindowsOf(Builder& b, const Op& update, Value* x, int depth) {
    const Op* op = x->producer;
    if (op == nullptr || !ir::IsElementwise(op->opcode) || uses_[x] > 1 || depth == kMaxSlicedDepth)
      return ReadWindows(b, update, x);
    Values operands;
    for (Value* operand : op->operands)
      operands.push_back(WindowsOf(b, update, operand, depth + 1));
    return b.CreateOne(op->opcode, operands, x->shape.WithDims(operands[0]->shape.dims),
                       op->attributes);
  }

  ir::Block& block_;
  const int carry_count_;
  absl::flat_hash_map<const Value*, int> uses_;
  bool changed_ = false;
};

void GuardIn(ir::Block& block, int carry_count) {
  for (const auto& op : block.ops) {
    if (op->opcode == Opcode::kWhile) GuardIn(op->regions[1], static_cast<int>(op->results.size()));
    if (op->opcode != Opcode::kCase) continue;
    for (ir::Block& branch : op->regions) GuardIn(branch, 0);
  }
  UpdateGuarder(block, carry_count).Run();
}

}  // namespace

void GuardUpdates(ir::Block& main) { GuardIn(main, 0); }

}  // namespace tilerun::passes
