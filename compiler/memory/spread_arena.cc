#include "compiler/memory/spread_arena.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <iterator>
#include <map>
#include <ranges>
#include <utility>
#include <vector>

#include "base/aligned_bytes.h"
#include "base/arithmetic.h"
#include "compiler/ir/builtins.h"
#include "compiler/ir/cost.h"
#include "compiler/ir/op_facts.h"

namespace tilerun::memory {
namespace {

constexpr int64_t kLeastBudget = 8 << 20;
constexpr double kLeastLongWork = 20e3;  // In flops and bytes.

// A set of long steps, with a bit for each.
using Longs = uint64_t;
constexpr Longs kAll = ~Longs{0};

// Of a step that may leave cores idle, and 0 for the kernels and products that share theirs.
double SerialWork(const Step& step) {
  if (step.op == nullptr) return 0;
  const ir::Op& op = *step.op;
  const bool is_call =
      op.opcode == ir::Opcode::kCustomCall && ir::FamilyOf(op) == ir::Family::kNone;
  const bool is_routine = ir::IsMatrixRoutine(op) || ir::KindOf(op.opcode) == ir::OpKind::kOrdering;
  if (step.regions.empty() && !is_call && !is_routine) return 0;
  if (op.attributes.Find(ir::Attr::kBlockCount) != nullptr || ir::HasSideEffect(op)) return 0;
  const ir::Cost cost = ir::CostOf(op);
  const double work =
      cost.flops + ir::kFlopsPerTranscendental * cost.transcendentals + cost.bytes_accessed;
  return cost.has_unbounded_loop || is_call ? work + kLeastLongWork : work;
}

// A step of the program itself, with all that is nested in it.
struct Node {
  std::vector<BufferId> reads;
  std::vector<BufferId> writes;
  Longs own = 0;       // Its bit, if it is long.
  Longs harmless = 0;  // Those that it can wait for without holding up a long step.
};

// Returns nothing unless two steps are long.
std::vector<Node> NodesOf(const Plan& plan) {
  std::vector<std::pair<double, size_t>> longest;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const double work = SerialWork(plan.steps[i]);
    if (work >= kLeastLongWork) longest.emplace_back(work, i);
  }
  if (longest.size() < 2) return {};
  std::ranges::sort(longest, std::greater());
  std::vector<Node> nodes(plan.steps.size());
  for (size_t bit = 0; bit < std::min<size_t>(longest.size(), 64); ++bit) {
    nodes[longest[bit].second].own = Longs{1} << bit;
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    Walk(plan.steps[i], [&](const Step& step) {
      std::ranges::copy(step.inputs, std::back_inserter(nodes[i].reads));
      std::ranges::copy(step.outputs, std::back_inserter(nodes[i].writes));
    });
  }
  return nodes;
}

// Carries sets from step to step through the buffers that order them, in either direction.
class Flow {
 public:
  explicit Flow(size_t buffer_count) : of_writers_(buffer_count), of_users_(buffer_count) {}

  Longs Into(const Node& node) const {
    Longs set = 0;
    for (const BufferId id : node.reads) set |= of_writers_[id];
    for (const BufferId id : node.writes) set |= of_users_[id];
    return set;
  }

  void OutOf(const Node& node, Longs set) {
    for (const BufferId id : node.reads) of_users_[id] |= set;
    for (const BufferId id : node.writes) of_users_[id] |= of_writers_[id] |= set;
  }

  Longs OfUsers(BufferId id) const { return of_users_[id]; }

 private:
  std::vector<Longs> of_writers_;
  std::vector<Longs> of_users_;
};

// A wait is harmless if every long step that follows the node needs the awaited ones anyway.
void FindHarmlessWaits(std::vector<Node>& nodes, size_t buffer_count) {
  std::vector<Longs> needed;
  Flow forward(buffer_count);
  for (const Node& node : nodes) {
    forward.OutOf(node, needed.emplace_back(forward.Into(node) | node.own));
  }
  Flow backward(buffer_count);
  for (size_t i = nodes.size(); i-- > 0;) {
    const Longs harmful = backward.Into(nodes[i]) | (nodes[i].own != 0 ? ~needed[i] : 0);
    backward.OutOf(nodes[i], harmful);
    nodes[i].harmless = kAll & ~harmful;
  }
}

class Spreader {
 public:
  Spreader(Plan& plan, std::vector<Node> nodes)
      : plan_(plan),
        nodes_(std::move(nodes)),
        limit_(plan.arena_size + std::max(plan.arena_size / 4, kLeastBudget)),
        waits_(plan.buffers.size()),
        first_use_(plan.buffers.size(), -1),
        last_use_(plan.buffers.size(), -1) {
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      for (const auto* ids : {&nodes_[i].reads, &nodes_[i].writes}) {
        for (const BufferId id : *ids) {
          if (first_use_[id] < 0) first_use_[id] = i;
          last_use_[id] = i;
        }
      }
    }
  }

  void Run() {
    std::vector<std::vector<BufferId>> births(nodes_.size());
    for (BufferId id = 0; id < std::ssize(plan_.buffers); ++id) {
      if (first_use_[id] >= 0 && plan_.buffers[id].size > 0) births[first_use_[id]].push_back(id);
    }
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      Longs awaited = waits_.Into(nodes_[i]) | nodes_[i].own;
      for (const BufferId id : births[i]) {
        if (plan_.buffers[id].storage == Storage::kTemporary && Harms(id, awaited)) Move(id);
        awaited |= Settle(id);
      }
      waits_.OutOf(nodes_[i], awaited);
      // A result cannot move, so its lodgers must.
      for (const BufferId id : births[i]) {
        const BufferId result = plan_.buffers[id].lodged_in;
        if (result >= 0 && (awaited & ~nodes_[first_use_[result]].harmless) != 0) Move(id);
      }
    }
  }

 private:
  using Address = std::pair<BufferId, int64_t>;  // In a result, or with -1 in the arena.
  using Tenants = std::map<Address, BufferId>;   // Each has the bytes up to the next.

  std::pair<Tenants::iterator, Tenants::iterator> RangeOf(BufferId id) {
    const Buffer& buffer = plan_.buffers[id];
    const BufferId lodging = buffer.storage == Storage::kTemporary ? buffer.lodged_in : id;
    const auto split = [&](int64_t offset) {
      const auto next = tenants_.upper_bound({lodging, offset});
      return tenants_.try_emplace(next, {lodging, offset}, std::prev(next)->second);
    };
    const auto first = split(buffer.offset);
    return {first, split(buffer.offset + buffer.size)};
  }

  // What the first use of a buffer must wait for because of its place.
  Longs WaitsAt(BufferId id) {
    Longs awaited = 0;
    for (auto [range, end] = RangeOf(id); range != end; ++range) {
      if (range->second >= 0) awaited |= waits_.OfUsers(range->second);
    }
    return awaited;
  }

  bool Harms(BufferId id, Longs awaited_anyway) {
    return (WaitsAt(id) & ~awaited_anyway & ~nodes_[first_use_[id]].harmless) != 0;
  }

  Longs Settle(BufferId id) {
    const Longs awaited = WaitsAt(id);
    const auto [first, end] = RangeOf(id);
    tenants_.erase(std::next(first), end);
    first->second = id;
    return awaited;
  }

  // To the place of one that moved before it, or else to a new one, if the budget allows.
  void Move(BufferId id) {
    constexpr int kMostTries = 64;
    Buffer& buffer = plan_.buffers[id];
    const int birth = first_use_[id];
    for (BufferId& other : moved_ | std::views::reverse | std::views::take(kMostTries)) {
      if (last_use_[other] >= birth || plan_.buffers[other].size < buffer.size ||
          plan_.buffers[other].size > 2 * buffer.size ||
          (waits_.OfUsers(other) & ~nodes_[birth].harmless) != 0) {
        continue;
      }
      buffer.lodged_in = -1;
      buffer.offset = plan_.buffers[std::exchange(other, id)].offset;
      return;
    }
    const int64_t room = RoundUp(buffer.size, kAlignment);
    if (room > limit_ - plan_.arena_size) return;
    buffer.lodged_in = -1;
    buffer.offset = std::exchange(plan_.arena_size, plan_.arena_size + room);
    moved_.push_back(id);
  }

  Plan& plan_;
  const std::vector<Node> nodes_;
  const int64_t limit_;
  Flow waits_;  // With those that shared addresses cause.
  std::vector<int> first_use_;
  std::vector<int> last_use_;
  Tenants tenants_ = {{{-1, 0}, -1}};
  std::vector<BufferId> moved_;  // The last in each of the new places.
};

}  // namespace

void SpreadArena(Plan& plan) {
  std::vector<Node> nodes = NodesOf(plan);
  if (nodes.empty()) return;
  FindHarmlessWaits(nodes, plan.buffers.size());
  Spreader(plan, std::move(nodes)).Run();
}

}  // namespace tilerun::memory
