#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace tilerun::cpu {

// The most that all the cores do in a second.
struct Peaks {
  double flops = 0;  // In f32.
  // Bytes read, for arrays of some sizes from the smallest up. The last does not fit any cache.
  std::vector<std::pair<int64_t, double>> bandwidths;
};

// It takes about a third of a second, and 256 MiB. Any thread may call.
Peaks MeasurePeaks();

}  // namespace tilerun::cpu
