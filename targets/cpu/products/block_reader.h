#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "targets/cpu/products/gemm_block.h"
#include "targets/cpu/products/operands.h"
#include "targets/cpu/products/weights_block.h"
#include "targets/cpu/products/words.h"

namespace tilerun::library {

// Offsets that follow each other.
struct Run {
  int64_t start;
  int64_t length;
};

std::vector<Run> RunsIn(std::span<const int64_t> offsets);

// How many neighbours along the depth make a word.
inline int GroupOf(Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::kByteQuads) return 4;
  return arithmetic == Arithmetic::kFloats || arithmetic == Arithmetic::kIntegers ? 1 : 2;
}

// Makes words of a block of an operand, so that no operand is ever widened whole. A line is a row
// of lhs or a column of rhs. The last word of each is filled up with zeros. Any thread may call.
class BlockReader {
 public:
  // With `flips_sign`, bytes of either signedness become the other's, and so move by 128.
  BlockReader(const Storage& storage, Arithmetic arithmetic, bool flips_sign);

  // For an operand whose depth has the longer runs. Each line's words follow each other, `step`
  // from the last line's.
  void ReadLines(Source source, int64_t first, std::span<const int64_t> lines,
                 std::span<const Run> depth, float* to, int64_t step) const;

  // For one whose lines have them. Each word along the depth is a line of `to`.
  void ReadAcrossLines(Source source, int64_t first, std::span<const Run> lines,
                       std::span<const int64_t> depth, Panels to) const;

 private:
  // Returns the end of what it wrote.
  std::byte* Read(Source source, int64_t first, std::span<const Run> runs, std::byte* to) const;
  void Widen(Source source, int64_t offset, int64_t count, float* to) const;

  Storage storage_;
  int group_;
  uint8_t flip_;
  Resize resize_ = nullptr;  // Null if the words are floats.
  Interleave interleave_;
  WeightsCode floats_ = {};
};

}  // namespace tilerun::library
