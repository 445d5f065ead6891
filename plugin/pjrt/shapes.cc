#include "plugin/pjrt/shapes.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"

namespace tilerun::pjrt {
namespace {

// It is newer than the header that we build with.
constexpr auto kPjrtF8E5M3FNU = static_cast<PJRT_Buffer_Type>(PJRT_Buffer_Type_F6E3M2FN + 1);

// In the order of ElementType.
constexpr std::array kPjrtTypes = {
    PJRT_Buffer_Type_PRED,
    PJRT_Buffer_Type_S2,
    PJRT_Buffer_Type_S4,
    PJRT_Buffer_Type_S8,
    PJRT_Buffer_Type_S16,
    PJRT_Buffer_Type_S32,
    PJRT_Buffer_Type_S64,
    PJRT_Buffer_Type_U2,
    PJRT_Buffer_Type_U4,
    PJRT_Buffer_Type_U8,
    PJRT_Buffer_Type_U16,
    PJRT_Buffer_Type_U32,
    PJRT_Buffer_Type_U64,
    PJRT_Buffer_Type_F4E2M1FN,
    PJRT_Buffer_Type_F6E2M3FN,
    PJRT_Buffer_Type_F6E3M2FN,
    PJRT_Buffer_Type_F8E3M4,
    PJRT_Buffer_Type_F8E4M3,
    PJRT_Buffer_Type_F8E4M3FN,
    PJRT_Buffer_Type_F8E4M3FNUZ,
    PJRT_Buffer_Type_F8E4M3B11FNUZ,
    PJRT_Buffer_Type_F8E5M2,
    PJRT_Buffer_Type_F8E5M2FNUZ,
    PJRT_Buffer_Type_F8E8M0FNU,
    PJRT_Buffer_Type_BF16,
    PJRT_Buffer_Type_F16,
    PJRT_Buffer_Type_F32,
    PJRT_Buffer_Type_F64,
    PJRT_Buffer_Type_C64,
    PJRT_Buffer_Type_C128,
    PJRT_Buffer_Type_TOKEN,
    kPjrtF8E5M3FNU,
};
static_assert(kPjrtTypes.size() == kElementTypeCount);

}  // namespace

PJRT_Buffer_Type ToPjrt(ElementType type) { return kPjrtTypes[static_cast<size_t>(type)]; }

absl::StatusOr<Shape> ToShape(PJRT_Buffer_Type type, std::span<const int64_t> dims) {
  const auto* found = std::ranges::find(kPjrtTypes, type);
  if (found == kPjrtTypes.end()) {
    const bool one_bit = type == PJRT_Buffer_Type_S1 || type == PJRT_Buffer_Type_U1;
    return absl::UnimplementedError(
        one_bit
            ? "1-bit integers are not supported"
            : absl::StrFormat("PJRT's element type %d is not supported", static_cast<int>(type)));
  }
  Shape shape{static_cast<ElementType>(found - kPjrtTypes.begin()), {dims.begin(), dims.end()}};
  TILERUN_RETURN_IF_ERROR(shape.Validate());
  return shape;
}

absl::StatusOr<Layout*> ToLayout(const Shape& shape, const PJRT_Buffer_MemoryLayout* layout) {
  Layout* const row_major = RowMajorLayout(shape.type, shape.dims.size());
  if (layout == nullptr) return row_major;
  if (layout->type == PJRT_Buffer_MemoryLayout_Type_Strides) {
    return absl::UnimplementedError("layouts given as strides are not supported");
  }
  if (layout->tiled.num_tiles > 0)
    return absl::UnimplementedError("tiled layouts are not supported");
  const std::span given(layout->tiled.minor_to_major, layout->tiled.minor_to_major_size);
  if (!std::ranges::is_permutation(given, row_major->order)) {
    return absl::InvalidArgumentError(
        absl::StrFormat("{%s} is not a layout of %s", absl::StrJoin(given, ","), shape.ToString()));
  }
  return LayoutOf(shape.type, {given.rbegin(), given.rend()});
}

absl::StatusOr<Dims> ByteStrides(const Shape& shape, const PJRT_Buffer_MemoryLayout* layout) {
  TILERUN_ASSIGN_OR_RETURN(const Layout* known, ToLayout(shape, layout));
  Dims strides(shape.dims.size());
  int64_t stride = ByteWidth(shape.type);
  for (const int64_t dimension : known->minor_to_major) {
    strides[dimension] = stride;
    stride *= shape.dims[dimension];
  }
  return strides;
}

}  // namespace tilerun::pjrt
