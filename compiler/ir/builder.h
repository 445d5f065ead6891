#pragma once

#include <span>
#include <vector>

#include "base/export.h"
#include "compiler/ir/ir.h"

namespace tilerun::ir {

// Appends ops to a block and works out their shapes. Operands must suit the op: the verifier
// checks that, not the builder. A call that would change nothing returns its operand.
class TILERUN_API Builder {
 public:
  explicit Builder(Block& block, Location location = nullptr)
      : block_(block), location_(std::move(location)) {}

  // The location of the ops made from now on.
  void set_location(Location location) { location_ = std::move(location); }
  const Location& location() const { return location_; }

  Op* Create(Opcode opcode, Values operands, std::span<const Shape> results,
             Attributes attributes = {});
  Value* CreateOne(Opcode opcode, Values operands, Shape result, Attributes attributes = {});

  // Appends a deep copy of `op` on other operands.
  Op* Clone(const Op& op, Values operands);
  // Appends copies of a block's ops with `arguments` bound, and returns its results.
  Values Inline(const Block& block, std::span<Value* const> arguments);

  Value* Constant(Literal literal);
  // `value` in every element, converted to the shape's type.
  Value* Splat(const Shape& shape, double value);
  // For integer types, which keep the low bits of `value`.
  Value* IntegerSplat(const Shape& shape, int64_t value);
  Value* Iota(const Shape& shape, int64_t dimension);

  // Any elementwise op without attributes, except convert.
  Value* Unary(Opcode opcode, Value* x);
  Value* Binary(Opcode opcode, Value* x, Value* y);
  Value* Compare(Direction direction, Value* x, Value* y, bool total_order = false);
  Value* Select(Value* condition, Value* on_true, Value* on_false);
  Value* Convert(Value* x, ElementType type);
  Value* Bitcast(Value* x, ElementType type);

  // Dimension i of `x` becomes dimension mapping[i] of the result.
  Value* Broadcast(Value* x, Dims dims, Dims mapping = {});
  Value* Reshape(Value* x, Dims dims);
  Value* Transpose(Value* x, Dims permutation);
  Value* Reverse(Value* x, Dims dimensions);
  Value* Slice(Value* x, Dims starts, Dims limits, Dims strides = {});
  Value* SliceInDim(Value* x, int64_t dimension, int64_t start, int64_t limit);
  Value* Pad(Value* x, Value* fill, Dims low, Dims high, Dims interior = {});
  Value* Concatenate(Values parts, int64_t dimension);
  Value* DynamicUpdateSlice(Value* x, Value* update, const Values& starts);

  Op* Reduce(const Values& inputs, const Values& inits, Dims dimensions, Block combiner);

 private:
  Block& block_;
  Location location_;
};

TILERUN_API Block CloneBlock(const Block& block);

// The region that applies one binary op to two scalars.
TILERUN_API Block BinaryRegion(Opcode opcode, ElementType type);

}  // namespace tilerun::ir
