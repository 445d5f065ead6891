// When a block can leave out the columns that a mask hides in all its rows, and give the same
// values.
#pragma once

#include <optional>
#include <vector>

#include "targets/cpu/blocks/sweep.h"

namespace tilerun::cpu {

// Far from overflow, even when three such numbers are multiplied and summed.
inline constexpr double kModerate = 0x1p30;

struct HiddenColumns {
  // Of a node whose hidden columns are all alike, so that one stands for them.
  struct Check {
    enum class Kind : uint8_t { kIsZero, kIsModerate, kHasModerateInverse, kIsAtMostOther };
    Kind kind;
    int node;
    int other = -1;  // The greatest of the node's other columns.
  };

  int mask = 0;  // A node of pred.
  bool hides_where_true = false;
  // By node: the operand that it equals in hidden columns, or -1.
  std::vector<int> stand_ins;

  // All of these must hold as the program runs.
  std::vector<Check> checks;  // In each block.
  std::vector<int> moderate_reads;
};

// Nothing unless the scores have one label for their columns, and a mask makes each hidden one's
// terms zero in every sum over them.
std::optional<HiddenColumns> FindHiddenColumns(const Scores& scores, const Sweep& sweep);

}  // namespace tilerun::cpu
