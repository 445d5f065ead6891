#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/shape.h"
#include "compiler/frontend/mlir/bytecode.h"

namespace tilerun::frontend {

// The type of a value, with tuples flattened.
struct ValueType {
  std::vector<Shape> leaves;         // All valid. Exactly one unless this is a tuple.
  std::vector<size_t> member_sizes;  // For a tuple, how many leaves each member has.
};

// Decodes the types of the builtin and VHLO dialects on first use. Its methods throw a Refusal.
class TypeTable {
 public:
  explicit TypeTable(const Bytecode& bytecode)
      : bytecode_(bytecode), decoded_(bytecode.types.size()) {}

  // The reference lasts as long as the table.
  const ValueType& Get(uint64_t index) { return Get(index, 0); }
  const ValueType& Of(ValueId value) { return Get(bytecode_.value_types[value]); }

  // The type of a scalar attribute or of a tensor's elements.
  ElementType Element(uint64_t index) const { return Element(index, true); }

 private:
  const ValueType& Get(uint64_t index, int depth);
  ValueType Decode(uint64_t index, int depth);
  ElementType Element(uint64_t index, bool may_be_complex) const;

  const Bytecode& bytecode_;
  std::vector<std::optional<ValueType>> decoded_;
  size_t tuple_leaves_ = 0;
};

}  // namespace tilerun::frontend
