// Which dimensions of an array run along the batch, the rows and the columns of some scores.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/shape.h"

namespace tilerun::cpu {

// Numbers a direction in which the scores can be cut.
using Label = int;
inline constexpr Label kNoLabel = -1;

struct Part {
  Label label = kNoLabel;
  int64_t size = 1;

  auto operator<=>(const Part&) const = default;
};

// For each dimension, the parts whose sizes multiply to its own, the slowest first. None has size
// 1, and no two neighbours both lack a label.
using Parts = std::vector<Part>;
using Layout = std::vector<Parts>;

Layout Unlabelled(const Dims& dims);

// All the parts, in order: the dimensions of the array with each part as one.
Parts Flattened(const Layout& layout);

bool Has(const Layout& layout, Label label);

// Without the labels from `first` on.
Layout WithLabelsBelow(const Layout& layout, Label first);

// The layout after a reshape. If a labelled part would straddle two dimensions, it is nothing, and
// then `cut` may be set to that label with the size of the piece in the first of them.
std::optional<Layout> Reshaped(const Layout& layout, const Dims& dims, Part* cut = nullptr);

}  // namespace tilerun::cpu
