#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/wide_combiner.h"
#include "compiler/kernel/scalar_op.h"
#include "compiler/passes/passes.h"

namespace tilerun::passes {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;

constexpr int64_t kManyTerms = 16;

// Whether each element of the op's results is one of its operands' elements, but for the sign.
bool PassesValuesOn(const Op& op) {
  using enum Opcode;
  switch (op.opcode) {
    case kAbs:
    case kAllGather:
    case kAllToAll:
    case kBroadcastInDim:
    case kCollectiveBroadcast:
    case kCollectivePermute:
    case kConcatenate:
    case kDynamicSlice:
    case kDynamicUpdateSlice:
    case kGather:
    case kMaximum:
    case kMinimum:
    case kNegate:
    case kOptimizationBarrier:
    case kPad:
    case kReshape:
    case kReverse:
    case kSelect:
    case kSlice:
    case kSort:
    case kTopK:
    case kTranspose:
      return true;
    case kAllReduce:
    case kReduce:
    case kReduceWindow:
    case kScan:
    case kScatter:
      return !ir::Rounds(op.regions[0]);
    default:
      return false;
  }
}

// Squares cannot cancel, and many terms do not cancel exactly in any order.
bool MayFuseTerms(const Op& reduce, const Op& product) {
  return kernel::SoleBinaryOp(reduce.regions[0]) == Opcode::kAdd &&
         (product.operands[0] == product.operands[1] ||
          product.shape().element_count() >= kManyTerms * reduce.shape().element_count());
}

void FuseIn(ir::Block& block) {
  absl::flat_hash_map<const Value*, int> uses;
  absl::flat_hash_set<const Value*> products;  // Values that may hold rounded products.
  for (const Value* result : block.results) ++uses[result];
  for (const auto& op : block.ops) {
    for (const Value* operand : op->operands) ++uses[operand];
    const auto is_product = [&](const Value* value) { return products.contains(value); };
    if (op->opcode == Opcode::kMultiply ||
        (PassesValuesOn(*op) && std::ranges::any_of(op->operands, is_product))) {
      for (const auto& result : op->results) {
        if (IsFloat(result->shape.type)) products.insert(result.get());
      }
    }
  }

  const auto lone_product = [&](const Value* value) -> const Op* {
    const bool is_wide =
        value->shape.type == ElementType::kF32 || value->shape.type == ElementType::kF64;
    return is_wide && uses[value] == 1 ? ir::ProducerIf(value, Opcode::kMultiply) : nullptr;
  };
  ir::RewriteBlock(block, [&](Op& op, ir::Builder& b) -> ir::Replacement {
    if (op.opcode == Opcode::kReduce) {
      const Op* product = lone_product(op.operands[0]);
      if (product != nullptr && MayFuseTerms(op, *product))
        op.attributes.Set(ir::Attr::kFusesProducts, int64_t{1});
    }
    if (op.opcode != Opcode::kAdd && op.opcode != Opcode::kSubtract) return {};
    for (const int side : {0, 1}) {
      const Op* product = lone_product(op.operands[side]);
      Value* other = op.operands[1 - side];
      if (product == nullptr || products.contains(other)) continue;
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

}  // namespace tilerun::passes
