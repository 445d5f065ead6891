#pragma once

#include <optional>

#include "base/export.h"
#include "compiler/ir/ir.h"

namespace tilerun::ir {

// The scalar constant that `value` is, or broadcasts. Null if there is none.
TILERUN_API const Literal* SplatOf(const Value* value);

// The same as a number, if it is a pred, an integer of whole bytes that fits, an f32 or an f64.
TILERUN_API std::optional<int64_t> SplatInteger(const Value* value);
TILERUN_API std::optional<double> SplatNumber(const Value* value);

}  // namespace tilerun::ir
