// Converts element types, shapes and layouts between PJRT's forms and ours.
#pragma once

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "base/shape.h"
#include "plugin/pjrt/layouts.h"
#include "xla/pjrt/c/pjrt_c_api.h"

namespace tilerun::pjrt {

PJRT_Buffer_Type ToPjrt(ElementType type);

absl::StatusOr<Shape> ToShape(PJRT_Buffer_Type type, std::span<const int64_t> dims);

// For both, a null layout is dense and row-major.
absl::StatusOr<Layout*> ToLayout(const Shape& shape, const PJRT_Buffer_MemoryLayout* layout);
absl::StatusOr<Dims> ByteStrides(const Shape& shape, const PJRT_Buffer_MemoryLayout* layout);

}  // namespace tilerun::pjrt
