#pragma once

#include <vector>

#include "compiler/ir/builder.h"
#include "targets/cpu/blocks/hidden_columns.h"
#include "targets/cpu/blocks/sweep.h"

namespace tilerun::cpu {

// Where a block lies, by label.
struct Place {
  ir::Values starts;  // Scalars of s32.
  Dims sizes;

  // Of an array's part in the block.
  Dims DimsOf(const Layout& layout) const;
  Dims DimsOfParts(const Layout& layout) const;
};

// The dimensions of the whole array with each part as one.
Dims DimsOfParts(const Layout& layout);

// Writes the ops of one block of a sweep, each when it is first needed.
class BlockWriter {
 public:
  // `wholes` has, at each node that is read, its whole array with DimsOfParts.
  BlockWriter(const Sweep& sweep, ir::Values wholes, Place place, ir::Builder& b)
      : sweep_(sweep),
        wholes_(std::move(wholes)),
        place_(std::move(place)),
        b_(b),
        blocks_(sweep.nodes.size()) {}

  ir::Value* BlockOf(int id);

  // Returns `whole`, which has DimsOfParts, with the block of an output put in or folded in.
  ir::Value* Store(const Sweep::Output& output, ir::Value* whole);

  // A pred that says whether the checks of `hidden` hold in this block. `column` is its label.
  ir::Value* Check(const HiddenColumns& hidden, Label column);

 private:
  ir::Values StartsOf(const Layout& layout);
  ir::Value* Repeat(const Node& node, ir::Values operands, const Place& place);
  // One column that stands for all the hidden ones.
  ir::Value* HiddenColumnOf(int id, const HiddenColumns& hidden, Label column, ir::Values& known);

  const Sweep& sweep_;
  const ir::Values wholes_;
  const Place place_;
  ir::Builder& b_;
  ir::Values blocks_;  // By node.
};

// Folds the dimensions of an array of pred or s32 with `opcode`, which is and, or, minimum or
// maximum.
ir::Value* Fold(ir::Builder& b, ir::Opcode opcode, ir::Value* x, const Dims& dimensions);
ir::Value* All(ir::Builder& b, ir::Value* x);

// For each element of an array of floats.
ir::Value* IsModerate(ir::Builder& b, ir::Value* x);

}  // namespace tilerun::cpu
