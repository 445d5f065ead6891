#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "compiler/ir/ir.h"

namespace tilerun::loops {

// An elementwise op, or a bitcast between types of one width, apart from any shape.
struct ScalarOp {
  ir::Opcode opcode = ir::Opcode::kUndefined;
  ElementType type = ElementType::kPred;          // Of the result.
  ElementType operand_type = ElementType::kPred;  // Of the last operand.
  ir::Direction direction = ir::Direction::kEq;   // For compare.
  bool total_order = false;
  int exponent_bits = 0;  // For reduce_precision.
  int mantissa_bits = 0;

  // Nothing if `op` is of another kind, or generated code cannot compute it.
  static std::optional<ScalarOp> From(const ir::Op& op);

  // Rough cycles for one vector.
  int Cost() const;

  bool operator==(const ScalarOp&) const = default;

  template <typename H>
  friend H AbslHashValue(H hash, const ScalarOp& op) {
    return H::combine(std::move(hash), op.opcode, op.type, op.direction);
  }
};

// Generated code handles these types; the evaluator takes the rest.
bool IsGeneratedType(ElementType type);

// The bits of a scalar of a generated type.
uint64_t BitsOf(const Literal& scalar);

}  // namespace tilerun::loops
