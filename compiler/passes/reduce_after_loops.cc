#include <optional>
#include <ranges>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/uses.h"
#include "compiler/passes/passes.h"

namespace tilerun::passes {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;

// The operand in which the op is linear, and the same on every device. A narrowing is not, since
// each device's part would be rounded.
std::optional<int> LinearOperand(const Op& op) {
  const auto is_constant = [&](int i) { return ir::SplatOf(op.operands[i]) != nullptr; };
  switch (op.opcode) {
    case Opcode::kReshape:
    case Opcode::kTranspose:
    case Opcode::kNegate:
      return 0;
    case Opcode::kConvert: {
      const ElementType from = op.operand_shape(0).type;
      const ElementType to = op.shape().type;
      if (IsFloat(from) && IsFloat(to) && BitWidth(to) > BitWidth(from)) return 0;
      return std::nullopt;
    }
    case Opcode::kMultiply:
      if (is_constant(0)) return 1;
      return is_constant(1) ? std::optional(0) : std::nullopt;
    case Opcode::kDivide:
      return is_constant(1) && IsFloat(op.shape().type) ? std::optional(0) : std::nullopt;
    default:
      return std::nullopt;
  }
}

// The all-reduce whose sum becomes `term`, and nothing else. Null if there is none.
Op* SumBehind(const Value* term, const ir::Uses& uses) {
  while (term->producer != nullptr && uses.Count(term) == 1) {
    Op& op = *term->producer;
    if (op.opcode == Opcode::kAllReduce) {
      const bool adds = ir::SoleBinaryOp(op.regions[0]) == Opcode::kAdd &&
                        op.operands.size() == 1 && op.operand_shape(0) == op.shape();
      return adds ? &op : nullptr;
    }
    const std::optional<int> next = LinearOperand(op);
    if (!next) break;
    term = op.operands[*next];
  }
  return nullptr;
}

// The all-reduce whose results one carry only adds up, or null.
Op* SumInto(const Op& loop, int carry, const ir::Uses& in_test, const ir::Uses& in_body) {
  const ir::Block& body = loop.regions[1];
  const Op* add = in_body.SoleUser(body.argument(carry));
  if (add == nullptr || add->opcode != Opcode::kAdd || add->result() != body.results[carry] ||
      in_body.Count(add->result()) != 1 || in_test.Count(loop.regions[0].argument(carry)) != 0 ||
      BitWidth(add->shape().type) <= 8) {
    return nullptr;
  }
  return SumBehind(add->operands[add->operands[0] == body.argument(carry) ? 1 : 0], in_body);
}

ir::Replacement Sink(Op& loop, ir::Builder& b) {
  if (loop.opcode != Opcode::kWhile) return {};
  const ir::Uses in_test(loop.regions[0]);
  const ir::Uses in_body(loop.regions[1]);
  std::vector<std::pair<int, const Op*>> sums;
  for (int carry = 0; carry < std::ssize(loop.results); ++carry) {
    if (const Op* sum = SumInto(loop, carry, in_test, in_body)) sums.emplace_back(carry, sum);
  }
  if (sums.empty()) return {};

  ir::Values operands = loop.operands;
  for (const int carry : std::views::keys(sums))
    operands[carry] = b.Splat(loop.result(carry)->shape, -0.0);
  Op* local = b.Clone(loop, std::move(operands));
  ir::Values results = ir::ResultsOf(*local);
  absl::flat_hash_set<const Op*> sunk;
  for (const auto& [carry, sum] : sums) {
    const Shape& shape = results[carry]->shape;
    Op* total = b.Create(Opcode::kAllReduce, {results[carry]}, {&shape, 1}, sum->attributes);
    total->location = sum->location;
    total->regions.push_back(ir::BinaryRegion(Opcode::kAdd, shape.type));
    results[carry] = b.Binary(Opcode::kAdd, loop.operands[carry], total->result());
    sunk.insert(sum);
  }
  size_t position = 0;  // The copy has its ops in the same order.
  ir::RewriteBlock(local->regions[1], [&](Op& op, ir::Builder&) -> ir::Replacement {
    if (!sunk.contains(loop.regions[1].ops[position++].get())) return {};
    return op.operands;
  });
  return results;
}

}  // namespace

void ReduceAfterLoops(ir::Block& main) { ir::RewriteArrayOps(main, Sink); }

}  // namespace tilerun::passes
