#include "compiler/memory/in_place.h"

#include <string>
#include <utility>
#include <variant>

#include "compiler/ir/ffi_call.pb.h"
#include "compiler/ir/queries.h"

namespace tilerun::memory {

using ir::Opcode;

namespace {

std::optional<int> AliasedOperand(const ir::Op& call, int result) {
  const auto* serialized = std::get_if<std::string>(call.attributes.Find(ir::Attr::kFfiCall));
  proto::FfiCall description;
  if (serialized == nullptr || !description.ParseFromString(*serialized)) return std::nullopt;
  for (const proto::FfiCall::Alias& alias : description.aliases()) {
    if (std::cmp_equal(alias.result(), result) && alias.operand() < call.operands.size() &&
        call.operand_shape(alias.operand()) == call.result(result)->shape) {
      return alias.operand();
    }
  }
  return std::nullopt;
}

}  // namespace

const ir::Value* HomeOf(const ir::Value* value) {
  for (value = BaseOf(value); value->producer != nullptr;) {
    const std::optional<int> operand = UpdatedOperand(*value->producer, value->index);
    if (!operand) break;
    value = BaseOf(value->producer->operands[*operand]);
  }
  return value;
}

std::optional<int> UpdatedOperand(const ir::Op& op, int result) {
  if (ir::KindOf(op.opcode) == ir::OpKind::kUpdate) return result;
  switch (op.opcode) {
    case Opcode::kWhile:
      return result;
    case Opcode::kCustomCall:
      return AliasedOperand(op, result);
    case Opcode::kFusion: {
      const ir::Value* inner = op.regions[0].results[result];
      const std::optional<int> operand = UpdatedOperand(*inner->producer, inner->index);
      return operand ? std::optional(inner->producer->operands[*operand]->index) : std::nullopt;
    }
    case Opcode::kCase:
      for (const ir::Block& branch : op.regions) {
        const ir::Value* home = HomeOf(branch.results[result]);
        if (home->producer == nullptr) return home->index + 1;
      }
      return std::nullopt;
    default:
      return std::nullopt;
  }
}

}  // namespace tilerun::memory
