
#include <algorithm>
#include <cstdlib>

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

// The later collectives that can join `*seed`. None depends on another.
std::vector<Position> FindPartners(Position seed, Position end, const Size& limit) {
  std::vector<Position> partners;
  absl::flat_hash_set<const Op*> dependent = {seed->get()};
  Size size = {.bytes = Size().With(**seed).bytes};
  if (size.bytes >= limit.bytes) return partners;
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
      partners.push_back(next);
      dependent.insert(&op);
    }
  }
  return partners;
}

// Moves the partners into the seed, and what they need to before it. They are left without results.
void Merge(Position seed, const std::vector<Position>& partners) {
  Op& merged = **seed;
  for (const Position partner : partners) {
    for (Value* operand : std::exchange((*partner)->operands, {}))
      merged.operands.push_back(operand);
    for (std::unique_ptr<Value>& result : std::exchange((*partner)->results, {})) {
      result->producer = &merged;
      result->index = static_cast<int>(merged.results.size());
      merged.results.push_back(std::move(result));
    }
  }
  absl::flat_hash_set<const Op*> needed;
  for (const Value* operand : merged.operands) needed.insert(operand->producer);
  for (auto op = partners.back(); op != seed; --op) {
    if (!needed.contains(op->get())) continue;
    for (const Value* operand : (*op)->operands) needed.insert(operand->producer);
  }
  std::stable_partition(seed, partners.back(),
                        [&](const auto& op) { return needed.contains(op.get()); });
}

void Combine(ir::Block& block, const Size& limit) {
  absl::flat_hash_set<const Op*> seen;
  for (auto seed = block.ops.begin(); seed != block.ops.end();) {
    Op& op = **seed;
    const bool is_seed = TakesManyOperands(op) && !op.results.empty() && seen.insert(&op).second;
    const auto partners =
        is_seed ? FindPartners(seed, block.ops.end(), limit) : std::vector<Position>();
    if (partners.empty()) {
      ++seed;
    } else {
      Merge(seed, partners);  // Which may put another op in the seed's place.
    }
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
