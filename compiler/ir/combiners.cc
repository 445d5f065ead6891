#include "compiler/ir/combiners.h"

#include <limits>

#include "compiler/ir/queries.h"

namespace tilerun::ir {
namespace {

// The narrower floats may have no infinity, or no zero.
bool HasIdentities(ElementType type) { return !IsFloat(type) || BitWidth(type) >= 16; }

}  // namespace

std::optional<Opcode> ReducibleOpcode(const Block& region) {
  const std::optional<Opcode> opcode = SoleBinaryOp(region);
  if (!opcode || !HasIdentities(region.results[0]->shape.type)) return std::nullopt;
  switch (*opcode) {
    case Opcode::kMaximum:
    case Opcode::kMinimum:
      return IsComplex(region.results[0]->shape.type) ? std::nullopt : opcode;
    case Opcode::kAdd:
    case Opcode::kAnd:
    case Opcode::kMultiply:
    case Opcode::kOr:
    case Opcode::kXor:
      return opcode;
    default:
      return std::nullopt;
  }
}

Value* IdentityOf(Opcode opcode, ElementType type, Builder& builder) {
  const Shape scalar{type, {}};
  if (opcode == Opcode::kMultiply) return builder.Splat(scalar, 1);
  if (opcode != Opcode::kAnd && opcode != Opcode::kMaximum && opcode != Opcode::kMinimum) {
    return builder.Splat(scalar, -0.0);
  }
  const bool is_lowest = opcode == Opcode::kMaximum;
  if (IsFloat(type)) {
    return builder.Splat(scalar, (is_lowest ? -1 : 1) * std::numeric_limits<double>::infinity());
  }
  if (type == ElementType::kPred) return builder.Splat(scalar, is_lowest ? 0 : 1);
  const bool has_sign = IsSigned(type) && opcode != Opcode::kAnd;
  const uint64_t lowest = has_sign ? uint64_t{1} << (BitWidth(type) - 1) : 0;
  return builder.IntegerSplat(scalar, static_cast<int64_t>(is_lowest ? lowest : ~lowest));
}

}  // namespace tilerun::ir
