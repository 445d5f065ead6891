#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/threshold.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/same_work.h"
#include "config/options.pb.h"

namespace tilerun::passes {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;
using Position = std::vector<std::unique_ptr<Op>>::iterator;

// How far ahead partners are sought, so that the pass takes linear time.
constexpr int64_t kMaxDistance = 4096;

// Merging gathers, or scatters, keeps all their large sides alive at once. That may add this share
// of the program's arguments, or else these few bytes.
constexpr int64_t kGrowthShare = 8;
constexpr ir::Threshold<int64_t> kFreeGrowthBytes(1024);

bool TakesManyOperands(const Op& op) {
  return op.opcode == Opcode::kAllGather || op.opcode == Opcode::kAllReduce ||
         op.opcode == Opcode::kAllToAll || op.opcode == Opcode::kCollectiveBroadcast ||
         op.opcode == Opcode::kCollectivePermute || op.opcode == Opcode::kReduceScatter;
}

struct Size {
  int64_t bytes = 0;   // Of the larger side.
  int64_t growth = 0;  // By how much that exceeds the other.

  Size With(const Op& op) const {
    Size sum = *this;
    for (const auto& result : op.results) {
      const int64_t before = op.operand_shape(result->index).byte_size();
      sum.bytes += std::max(before, result->shape.byte_size());
      sum.growth += std::abs(result->shape.byte_size() - before);
    }
    return sum;
  }
};

// The seed, and the later collectives that can join it. None depends on another.
std::vector<Position> FindMembers(Position seed, Position end, const Size& limit) {
  std::vector<Position> members = {seed};
  absl::flat_hash_set<const Op*> dependent = {seed->get()};
  Size size = {.bytes = Size().With(**seed).bytes};
  if (size.bytes >= limit.bytes) return members;
  for (auto next = seed + 1; next != end && next - seed <= kMaxDistance; ++next) {
    const Op& op = **next;
    if (ir::HasSideEffect(op)) break;
    if (std::ranges::any_of(op.operands,
                            [&](const Value* x) { return dependent.contains(x->producer); })) {
      dependent.insert(&op);
    } else if (!op.results.empty() && DoSameWork(**seed, op) &&
               Size().With(op).bytes < limit.bytes) {
      size = size.With(op);
      if (size.bytes > limit.bytes || size.growth > limit.growth) break;
      members.push_back(next);
      dependent.insert(&op);
    }
  }
  return members;
}

// The bytes of a block's values that are alive, as its ops run. Fusion will spare some of them.
class LiveBytes {
 public:
  explicit LiveBytes(const ir::Block& block) {
    for (const Value* result : block.results) ++uses_left_[result];
    for (const auto& op : block.ops) {
      for (const Value* operand : op->operands) ++uses_left_[operand];
    }
  }

  // The most that would be alive if these ran next. `merged` of them run as one, from `first` on.
  int64_t PeakOf(std::span<Op* const> ops, size_t first = 0, size_t merged = 0) const {
    absl::flat_hash_map<const Value*, int> uses;
    int64_t live = live_;
    int64_t peak = live;
    int64_t freed = 0;
    for (size_t i = 0; i < ops.size(); ++i) {
      for (const auto& result : ops[i]->results) live += BytesOf(result.get());
      peak = std::max(peak, live);
      for (const Value* x : ops[i]->operands)
        freed += ++uses[x] == uses_left_.at(x) ? BytesOf(x) : 0;
      if (i < first || i + 1 >= first + merged) live -= std::exchange(freed, 0);
    }
    return peak;
  }

  void Run(const Op& op) {
    for (const auto& result : op.results) live_ += BytesOf(result.get());
    for (const Value* x : op.operands) live_ -= --uses_left_.at(x) == 0 ? BytesOf(x) : 0;
  }

 private:
  int64_t BytesOf(const Value* value) const {
    const Op* op = value->producer;
    const bool is_held = op != nullptr && !op->operands.empty() &&
                         op->opcode != Opcode::kBroadcastInDim && uses_left_.contains(value);
    return is_held ? value->shape.byte_size() : 0;
  }

  absl::flat_hash_map<const Value*, int> uses_left_;
  int64_t live_ = 0;
};

// An order for the ops from a seed to its last partner, in which those are side by side.
struct Order {
  std::vector<Op*> ops;
  size_t first_member = 0;
};

// Early, only what the members need goes before them. Otherwise, only what needs them goes after.
Order OrderAround(std::span<const Position> members, bool is_early) {
  absl::flat_hash_set<const Op*> is_member;
  for (const auto member : members) is_member.insert(member->get());
  const std::ranges::subrange window(members.front(), members.back() + 1);
  absl::flat_hash_set<const Op*> tied = is_member;
  if (is_early) {
    for (const auto& op : std::views::reverse(window)) {
      if (!tied.contains(op.get())) continue;
      for (const Value* operand : op->operands) tied.insert(operand->producer);
    }
  } else {
    for (const auto& op : window) {
      if (std::ranges::any_of(op->operands,
                              [&](const Value* x) { return tied.contains(x->producer); }))
        tied.insert(op.get());
    }
  }
  const auto rank = [&](const Op* op) {
    return is_member.contains(op) ? 1 : tied.contains(op) == is_early ? 0 : 2;
  };
  Order order;
  for (const auto& op : window) order.ops.push_back(op.get());
  std::ranges::stable_sort(order.ops, {}, rank);
  order.first_member = std::ranges::count(order.ops, 0, rank);
  return order;
}

// Moves the other members into the first, which leaves them without results.
void Merge(std::span<const Position> members, const Order& order) {
  Op& merged = **members.front();
  for (const auto partner : members.subspan(1)) {
    for (Value* operand : std::exchange((*partner)->operands, {}))
      merged.operands.push_back(operand);
    for (std::unique_ptr<Value>& result : std::exchange((*partner)->results, {})) {
      result->producer = &merged;
      result->index = static_cast<int>(merged.results.size());
      merged.results.push_back(std::move(result));
    }
  }
  absl::flat_hash_map<const Op*, size_t> places;
  for (const Op* op : order.ops) places.emplace(op, places.size());
  std::ranges::sort(members.front(), members.back() + 1, {},
                    [&](const auto& op) { return places.at(op.get()); });
}

// Takes as many of the partners as keep the live bytes within `most_live`, besides the message
// that the option allows.
bool MergeWithin(std::span<const Position> members, const LiveBytes& live, int64_t most_live) {
  for (; members.size() > 1; members = members.first((members.size() + 1) / 2)) {
    const auto peak_of = [&](const Order& order) {
      return live.PeakOf(order.ops, order.first_member, members.size());
    };
    const Order order =
        std::ranges::min({OrderAround(members, true), OrderAround(members, false)}, {}, peak_of);
    Size size;
    for (const auto member : members) size = size.With(**member);
    if (peak_of(order) > most_live + size.bytes - size.growth) continue;
    Merge(members, order);
    return true;
  }
  return false;
}

void Combine(ir::Block& block, const Size& limit) {
  LiveBytes live(block);
  std::vector<Op*> all;
  for (const auto& op : block.ops) all.push_back(op.get());
  const int64_t peak = live.PeakOf(all);
  const int64_t most_live = peak + std::max(peak / kGrowthShare, limit.growth);

  absl::flat_hash_set<const Op*> seen;
  for (auto seed = block.ops.begin(); seed != block.ops.end();) {
    Op& op = **seed;
    const bool is_seed = TakesManyOperands(op) && !op.results.empty() && seen.insert(&op).second;
    // A merge may put another op in the seed's place.
    if (is_seed && MergeWithin(FindMembers(seed, block.ops.end(), limit), live, most_live))
      continue;
    live.Run(op);
    ++seed;
  }
}

}  // namespace

void CombineCollectives(ir::Block& main, const config::Options& options) {
  bool any = false;
  ir::Walk(main, [&](const Op& op) { any = any || TakesManyOperands(op); });
  if (!any) return;
  ir::RewriteAll(main, [](Op& op, ir::Builder&) -> ir::Replacement {
    const auto* size = std::get_if<int64_t>(op.attributes.Find(ir::Attr::kGroupSize));
    if (TakesManyOperands(op) && size != nullptr && *size == 1) return op.operands;
    return {};
  });
  int64_t arguments = 0;
  for (const auto& argument : main.arguments) arguments += argument->shape.byte_size();
  const Size limit = {.bytes = options.collectives().combine_bytes(),
                      .growth = std::max<int64_t>(arguments / kGrowthShare, kFreeGrowthBytes)};
  ir::ForEachArrayBlock(main, [&](ir::Block& block) { Combine(block, limit); });
}

}  // namespace tilerun::passes
