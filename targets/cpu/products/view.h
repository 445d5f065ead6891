#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/ir/ir.h"

namespace tilerun::library {

// A value as evenly spaced elements of another, whose type may be narrower.
struct View {
  // Of a dynamic slice, along one dimension.
  struct Start {
    const ir::Value* index;
    int64_t limit;
    int64_t stride;
  };

  ir::Value* base = nullptr;
  Dims strides;  // In elements of `base`, like the offset.
  int64_t offset = 0;
  std::vector<Start> starts;
  std::vector<const ir::Op*> ops;  // That make the value from `base`, in order.

  // The first element, if `base` and the starts are arguments with these buffers.
  const std::byte* Locate(std::span<std::byte* const> buffers) const;
};

// Looks through the reshapes, transposes, slices and exact conversions that `may_fold` accepts, as
// far as strides can express them and ContractionSpec allows their types.
View ViewOf(ir::Value* value, absl::FunctionRef<bool(const ir::Op&)> may_fold);

// Whether each value of `from` is one of `to`, and the library can read the first.
bool Widens(ElementType from, ElementType to);

}  // namespace tilerun::library
