// The orders in which arrays keep their dimensions in memory. An array that is not row-major is
// held as its row-major transpose, which is all that the executor and programs know of.
#pragma once

#include <cstddef>
#include <string>

#include "base/shape.h"

struct PJRT_Layouts_MemoryLayout {
  tilerun::Dims order;  // From the slowest dimension to the fastest.
  tilerun::Dims minor_to_major;
  std::string text;  // As XLA prints it: "{1,0}", or "{1,0:E(4)}" if elements are packed.
  bool is_row_major = true;

  // Between lists with an entry for each dimension of the array, and of its transpose.
  tilerun::Dims ToStored(const tilerun::Dims& of_array) const;
  tilerun::Dims FromStored(const tilerun::Dims& of_transpose) const;
};

namespace tilerun::pjrt {

using Layout = PJRT_Layouts_MemoryLayout;

// Equal layouts are one object, which lasts as long as the process. Any thread may call.
Layout* LayoutOf(ElementType type, const Dims& order);
Layout* RowMajorLayout(ElementType type, size_t rank);

}  // namespace tilerun::pjrt
