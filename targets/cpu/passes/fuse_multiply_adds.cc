#include <algorithm>
#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/uses.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;

constexpr int64_t kManyTerms = 16;

// Squares cannot cancel, and many terms do not cancel exactly in any order.
bool MayFuseTerms(const Op& reduce, const Op& product) {
  return ir::SoleBinaryOp(reduce.regions[0]) == Opcode::kAdd &&
         (product.operands[0] == product.operands[1] ||
          product.shape().element_count() >= kManyTerms * reduce.shape().element_count());
}

// Such as the terms that a real factor has in a product of complex numbers.
bool IsExact(const Op& product) {
  return std::ranges::any_of(product.operands,
                             [](const Value* x) { return ir::SplatNumber(x) == 0; });
}

// Whether a value may hold rounded products, against which another product could cancel.
enum class Origin : uint8_t {
  kNoProduct,
  kUnknown,  // It was made outside the block.
  // And then broadcast, as the maximum of the very same product would be. A difference cancels.
  kSpreadUnknown,
  kProduct,
};
using Origins = absl::flat_hash_map<const Value*, Origin>;

Origin OriginOfResults(const Op& op, Origins& origins) {
  if (op.opcode == Opcode::kMultiply) return Origin::kProduct;
  if (op.opcode == Opcode::kWhile || op.opcode == Opcode::kCase) return Origin::kUnknown;
  Origin origin = Origin::kNoProduct;
  if (!ir::PassesValuesOn(op)) return origin;
  for (const Value* operand : op.operands) origin = std::max(origin, origins[operand]);
  if (origin == Origin::kNoProduct) return origin;
  if (op.opcode == Opcode::kNegate) return Origin::kProduct;
  return op.opcode == Opcode::kBroadcastInDim ? std::max(origin, Origin::kSpreadUnknown) : origin;
}

void FuseIn(ir::Block& block) {
  const ir::Uses uses(block);
  Origins origins;
  const auto note = [&](const auto& values, Origin origin) {
    for (const auto& value : values) {
      if (IsFloat(value->shape.type)) origins[value.get()] = origin;
    }
  };
  note(block.arguments, Origin::kUnknown);
  for (const auto& op : block.ops) note(op->results, OriginOfResults(*op, origins));

  const auto lone_product = [&](const Value* value) -> const Op* {
    const bool is_wide =
        value->shape.type == ElementType::kF32 || value->shape.type == ElementType::kF64;
    return is_wide && uses.Count(value) == 1 ? ir::ProducerIf(value, Opcode::kMultiply) : nullptr;
  };
  ir::RewriteBlock(block, [&](Op& op, ir::Builder& b) -> ir::Replacement {
    if (op.opcode == Opcode::kReduce) {
      const Op* product = lone_product(op.operands[0]);
      if (product != nullptr && MayFuseTerms(op, *product))
        op.attributes.Set(ir::Attr::kFusesProducts, int64_t{1});
    }
    if (op.opcode != Opcode::kAdd && op.opcode != Opcode::kSubtract) return {};
    const Origin cancels = op.opcode == Opcode::kAdd ? Origin::kProduct : Origin::kSpreadUnknown;
    for (const int side : {0, 1}) {
      const Op* product = lone_product(op.operands[side]);
      Value* other = op.operands[1 - side];
      if (product == nullptr || (origins[other] >= cancels && !IsExact(*product))) continue;
      ir::Values operands = {product->operands[0], product->operands[1], other};
      if (op.opcode == Opcode::kSubtract) {
        Value*& subtracted = side == 0 ? operands[2] : operands[0];
        subtracted = b.Unary(Opcode::kNegate, subtracted);
      }
      return ir::ReplaceWith(b.CreateOne(Opcode::kFma, std::move(operands), op.shape()));
    }
    return {};
  });
}

}  // namespace

void FuseMultiplyAdds(ir::Block& main) { ir::ForEachArrayBlock(main, FuseIn); }

}  // namespace tilerun::cpu
