#include "targets/cpu/products/block_reader.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/scratch.h"

namespace tilerun::library {

std::vector<Run> RunsIn(std::span<const int64_t> offsets) {
  std::vector<Run> runs;
  for (const int64_t offset : offsets) {
    if (runs.empty() || runs.back().start + runs.back().length != offset)
      runs.push_back({offset, 0});
    ++runs.back().length;
  }
  return runs;
}

BlockReader::BlockReader(const Storage& storage, Arithmetic arithmetic, bool flips_sign)
    : storage_(storage),
      group_(GroupOf(arithmetic)),
      flip_(flips_sign ? 0x80 : 0),
      interleave_(BestInterleave(group_)) {
  if (arithmetic == Arithmetic::kFloats) {
    floats_ = BestWeightsCode(storage.type, storage.is_packed);
  } else {
    resize_ = BestResize(storage.type, 4 / group_);
  }
}

void BlockReader::ReadLines(Source source, int64_t first, std::span<const int64_t> lines,
                            std::span<const Run> depth, float* to, int64_t step) const {
  for (const int64_t line : lines) {
    auto* const begin = reinterpret_cast<std::byte*>(to);
    std::byte* const end = Read(source, first + line, depth, begin);
    std::fill(end, begin + RoundUp(end - begin, 4), std::byte{0});
    to += step;
  }
}

void BlockReader::ReadAcrossLines(Source source, int64_t first, std::span<const Run> lines,
                                  std::span<const int64_t> depth, Panels to) const {
  int64_t count = 0;
  for (const Run& run : lines) count += run.length;
  const int64_t line_bytes = RoundUp(count, kWordsAtOnce) * 4 / group_;
  // Panels are often a power of two apart. One line of each would fall in one set of the cache.
  constexpr int64_t kDepthAtOnce = 8;
  const int64_t most_lines = kDepthAtOnce * group_;
  const Scratch<std::byte> parts(most_lines * line_bytes);
  std::memset(parts.data(), 0, most_lines * line_bytes);
  for (int64_t k = 0; k < std::ssize(depth); k += most_lines, to.data += kDepthAtOnce * to.width) {
    const int64_t present = std::min(most_lines, std::ssize(depth) - k);
    for (int64_t i = 0; i < present; ++i) {
      Read(source, first + depth[k + i], lines, &parts[i * line_bytes]);
    }
    std::memset(parts.data() + present * line_bytes, 0,
                (RoundUp(present, group_) - present) * line_bytes);
    interleave_(parts.data(), line_bytes, count, CeilDiv(present, group_), to);
  }
}

std::byte* BlockReader::Read(Source source, int64_t first, std::span<const Run> runs,
                             std::byte* to) const {
  const int64_t element_bytes = 4 / group_;
  for (const auto [start, length] : runs) {
    if (resize_ != nullptr) {
      resize_(source.data + storage_.BytesOf(first + start), length, flip_, to);
    } else {
      Widen(source, first + start, length, reinterpret_cast<float*>(to));
    }
    to += length * element_bytes;
  }
  return to;
}

void BlockReader::Widen(Source source, int64_t offset, int64_t count, float* to) const {
  const int64_t group = storage_.group;
  const int64_t step = storage_.depth_step;
  if (group == 0) return floats_.widen(source.data, offset, count, floats_.table, {}, to);
  if (step > 1) {
    const float* const scales = source.scales + offset / step / group * step + offset % step;
    return floats_.widen(source.data, offset, count, floats_.table, {scales, 1}, to);
  }
  for (int64_t done = 0, length = 0; done < count; done += length) {
    length = std::min(group - (offset + done) % group, count - done);
    floats_.widen(source.data, offset + done, length, floats_.table,
                  {source.scales + (offset + done) / group, 0}, to + done);
  }
}

}  // namespace tilerun::library
