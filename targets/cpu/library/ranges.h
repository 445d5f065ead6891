// Cutting work into ranges for the pool.
#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "base/arithmetic.h"
#include "base/tasks/parallel.h"

namespace tilerun::library {

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// One of `count` nearly equal parts of [0, size), each starting on a multiple of `unit`.
inline Range PartOf(int64_t size, int64_t count, int64_t part, int64_t unit = 1) {
  const int64_t units = CeilDiv(size, unit);
  const auto start = [&](int64_t i) {
    return std::min(size, (units / count * i + std::min(i, units % count)) * unit);
  };
  return {start(part), start(part + 1)};
}

// How many threads can share work of about `cycles` and each gain from the hand-off.
inline int64_t UsefulThreads(double cycles) {
  constexpr double kMinCyclesPerThread = 10'000;
  return static_cast<int64_t>(std::clamp<double>(cycles / kMinCyclesPerThread, 1, ThreadCount()));
}

// Covers [0, count) with calls of `body`, in parallel where that pays. The items must be
// independent, since the ranges depend on the size of the pool.
inline void ForEachRange(int64_t count, double cycles_each, absl::FunctionRef<void(Range)> body) {
  const int64_t threads = UsefulThreads(static_cast<double>(count) * cycles_each);
  const int64_t tasks = std::min(count, threads == 1 ? 1 : 4 * threads);
  ParallelFor(tasks, [&](int64_t task) { body(PartOf(count, tasks, task)); });
}

}  // namespace tilerun::library
