// Scores are the result of a product that is much larger than its operands, as attention's are. A
// sweep computes all that follows from them a block at a time, up to where the arrays are small
// again. What cannot be had in one sweep, such as a gradient, takes another, which computes the
// scores anew.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ir/ir.h"
#include "targets/cpu/blocks/layout.h"

namespace tilerun::cpu {

// The labels count up through the batch, then the rows, and then the columns. A block has all the
// columns, but for those that a mask hides.
struct Scores {
  Dims sizes;  // By label.
  Label first_row = 0;
  Label first_column = 0;
  int64_t depth = 0;  // Of the product.
  int element_bytes = 0;

  int64_t columns() const { return Product(std::span(sizes).subspan(first_column)); }
};

// One value's part in a block.
struct Node {
  ir::Value* value = nullptr;
  Layout layout;
  bool is_read = false;       // From the whole value. Else its op is repeated on `operands`.
  std::vector<int> operands;  // Earlier nodes.
  bool follows_scores = false;
};

struct Sweep {
  struct Output {
    int node = 0;
    // It lacks a label of the batch or the rows, so its blocks are partial results.
    bool is_partial = false;
  };

  std::vector<Node> nodes;
  std::vector<Output> outputs;
};

struct Sweeps {
  Scores scores;
  // Together they give every value that follows from the scores and is used. None if that cannot
  // be.
  std::vector<Sweep> sweeps;
};

// Whether a dot's result counts as scores.
bool MakesScores(const ir::Op& op);

// `dot` is in `block`, and makes scores. Ops that nothing uses are ignored.
Sweeps FindSweeps(const ir::Block& block, const ir::Op& dot);

}  // namespace tilerun::cpu
