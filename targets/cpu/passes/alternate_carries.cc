#include <algorithm>

#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/threshold.h"
#include "compiler/loops/lower.h"
#include "compiler/memory/in_place.h"
#include "targets/cpu/passes/passes.h"
#include "targets/cpu/products/fused_product.h"

namespace tilerun::cpu {
namespace {

using ir::Attr;
using ir::BaseOf;
using ir::Op;
using ir::Opcode;
using ir::Value;
using ir::Values;
using memory::HomeOf;

// A smaller copy costs less than the code to avoid it.
constexpr ir::Threshold<int64_t> kLeastBytes(32 << 10);
constexpr size_t kMostOps = 64;
constexpr ir::Threshold<int64_t> kLeastTrips(4, /*least=*/2);

// Whether a carry's next value cannot be made in its memory, and two trips would bring it back.
bool IsCopiedOnEachTrip(const ir::Block& body, size_t carry) {
  const Value* old = body.argument(carry);
  const Value* home = HomeOf(body.results[carry]);
  if (old->shape.byte_size() < kLeastBytes || home == old) return false;
  const Op* op = home->producer;
  if (op == nullptr) {
    return home->index < std::ssize(body.results) && HomeOf(body.results[home->index]) == old;
  }
  for (int operand = 0; operand < std::ssize(op->operands); ++operand) {
    if (BaseOf(op->operands[operand]) != old) continue;
    if (op->opcode != Opcode::kFusion || library::CoreOf(*op) != nullptr) return true;
    if (!loops::Lower(op->regions[0]).CanOverwrite(operand, home->index)) return true;
  }
  return false;
}

bool Pays(const Op& loop) {
  const ir::Block& body = loop.regions[1];
  const auto is_plain = [](const auto& op) {
    return !ir::IsLoopOrCase(op->opcode) && !ir::IsCollective(op->opcode);
  };
  return ir::TripCount(loop).value_or(0) >= kLeastTrips &&
         loop.attributes.Find(Attr::kBlockCount) == nullptr && body.ops.size() <= kMostOps &&
         std::ranges::all_of(body.ops, is_plain) && !ir::HasSideEffect(loop) &&
         std::ranges::any_of(ir::Sequence(std::ssize(loop.results)),
                             [&](int64_t carry) { return IsCopiedOnEachTrip(body, carry); });
}

}  // namespace

void AlternateCarries(ir::Block& main) {
  ir::RewriteAll(main, [](Op& loop, ir::Builder& outside) -> ir::Replacement {
    if (loop.opcode != Opcode::kWhile || !Pays(loop)) return {};
    const ir::Block body = ir::CloneBlock(loop.regions[1]);
    const int64_t trips = loop.Int(Attr::kTripCount);
    if (trips % 2 == 1)
      std::ranges::copy(outside.Inline(body, loop.operands), loop.operands.begin());
    loop.attributes.Set(Attr::kTripCount, trips / 2);

    ir::Block& doubled = loop.regions[1];
    Values state = ir::ArgumentsOf(doubled);
    std::ranges::copy(doubled.results, state.begin());
    doubled.results = ir::Builder(doubled).Inline(body, state);
    return {};
  });
}

}  // namespace tilerun::cpu
