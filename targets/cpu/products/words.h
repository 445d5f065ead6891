// The vector code that makes the words of gemm_block.h from narrower elements.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/element_type.h"

namespace tilerun::library {

// Lines cut into panels of `width` places. Each panel has its parts of all lines, one after
// another.
struct Panels {
  float* data;
  int64_t width;  // A multiple of kWordsAtOnce, or of the lanes of BestGemmCode.
  int64_t step;   // From one panel to the next.
};

inline constexpr int64_t kWordsAtOnce = 16;

// Copies `count` integers or bf16 into elements of another width, with `flip` xor-ed into each.
using Resize = void (*)(const std::byte* from, int64_t count, uint8_t flip, std::byte* to);
Resize BestResize(ElementType from, int to_bytes);

// `lines` has `depth` times `group` lines, `line_bytes` apart. Each `group` of them make one line
// of `to`, with a word at each of `count` places. It reads and writes whole vectors.
using Interleave = void (*)(const std::byte* lines, int64_t line_bytes, int64_t count,
                            int64_t depth, Panels to);
Interleave BestInterleave(int group);

}  // namespace tilerun::library
