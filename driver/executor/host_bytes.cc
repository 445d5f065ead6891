#include "driver/executor/host_bytes.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>

#include "base/aligned_bytes.h"
#include "base/arithmetic.h"
#include "base/tasks/parallel.h"

namespace tilerun {
namespace {

// Less than this is done before another thread could join in.
constexpr int64_t kMinBytesPerTask = 256 << 10;
constexpr int64_t kLine = kAlignment;

// Calls part(offset, size) on parts that start on whole lines and together cover `size`.
template <typename Part>
void InParts(int64_t size, Part part) {
  if (size < 2 * kMinBytesPerTask) {
    if (size > 0) part(0, size);
    return;
  }
  const int64_t tasks = std::min<int64_t>(ThreadCount(), size / kMinBytesPerTask);
  const int64_t step = RoundUp(CeilDiv(size, tasks), kLine);
  ParallelFor(CeilDiv(size, step),
              [&](int64_t task) { part(task * step, std::min(step, size - task * step)); });
}

}  // namespace

void CopyBytes(const std::byte* from, std::byte* to, int64_t size) {
  InParts(size,
          [=](int64_t offset, int64_t count) { std::memcpy(to + offset, from + offset, count); });
}

void FillBytes(std::span<const std::byte> pattern, std::byte* to, int64_t size) {
  if (std::ranges::adjacent_find(pattern, std::not_equal_to()) == pattern.end()) {
    InParts(size, [=](int64_t offset, int64_t count) {
      std::memset(to + offset, static_cast<int>(pattern[0]), count);
    });
    return;
  }
  std::array<std::byte, kLine> line;
  for (size_t i = 0; i < line.size(); ++i) line[i] = pattern[i & (pattern.size() - 1)];
  InParts(size, [=](int64_t offset, int64_t count) {
    const std::array<std::byte, kLine> source = line;  // A local can stay in registers.
    std::byte* next = to + offset;
    for (; count >= kLine; count -= kLine, next += kLine) std::memcpy(next, source.data(), kLine);
    std::memcpy(next, source.data(), count);
  });
}

}  // namespace tilerun
