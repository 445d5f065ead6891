// How a scatter uses vectors and threads. It follows from the shapes alone.
//
// Updates that may collide keep their order. Threads share the parts of the operand that no update
// leaves, such as its batches. Where those are few, they share its rows: each reads all the starts,
// and makes the updates of the rows that it owns. Neither way changes a bit of the result.
#pragma once

#include <cstdint>

#include "compiler/ir/ir.h"

namespace tilerun::loops {

struct ScatterPlan {
  explicit ScatterPlan(const ir::Op& scatter);

  bool has_enough_parts() const;
  // Whether an update takes much longer than finding out whose it is.
  bool is_wide() const;

  int64_t parts = 1;
  int64_t windows = 1;  // In each part.
  int64_t window_elements = 1;
  int64_t window_bytes = 0;

  // Starts and updates are computed in vectors, and only then applied one by one.
  bool in_lanes = false;
  // Parts may go in lanes too, unless threads need them all.
  bool parts_in_lanes = true;

  int64_t owner_count = 1;      // At most. Any number of threads may take several shares each.
  int64_t owned_dimension = 0;  // Of the operand.
};

}  // namespace tilerun::loops
