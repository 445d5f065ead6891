#pragma once

#include <cstddef>
#include <cstdint>

#include "base/element_type.h"
#include "base/export.h"

namespace tilerun::eval {

// The convert op. Integers wrap, floats saturate into integers with NaN as zero, and a complex
// number loses its imaginary part.
TILERUN_API void Convert(ElementType from, const std::byte* source, ElementType to,
                         std::byte* destination, int64_t count);

}  // namespace tilerun::eval
