// A sum that is kept in a narrow float stalls: in bf16, 256 + 1 is 256. So whatever folds such
// floats works in f32, and rounds once at the end.
#pragma once

#include <optional>

#include "compiler/ir/ir.h"

namespace tilerun::ir {

// f32 for a narrower float, else `type`.
constexpr ElementType SummingType(ElementType type) {
  return IsFloat(type) && BitWidth(type) < 32 ? ElementType::kF32 : type;
}

// Whether a combiner computes new floats, as a sum does, and not only picks among its arguments.
bool Rounds(const Block& combiner);

// The combiner with every value in its SummingType. Nothing if that would gain no precision, or if
// the combiner depends on the format of a float.
std::optional<Block> Widened(const Block& combiner);

}  // namespace tilerun::ir
