#include <algorithm>
#include <string>
#include <utility>

#include "compiler/frontend/expand/expansions.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {

using ir::Value;

// Reversing each window of the input is the same as reversing the kernel.
Value* ReverseWindows(ir::Builder& builder, Value* kernel, const Dims& spatial,
                      const Dims& is_reversed) {
  Require(is_reversed.size() <= spatial.size(), "window_reversal is too long");
  Dims reversed;
  for (size_t i = 0; i < is_reversed.size(); ++i) {
    if (is_reversed[i] != 0) reversed.push_back(spatial[i]);
  }
  return builder.Reverse(kernel, std::move(reversed));
}

}  // namespace tilerun::frontend
