#include "targets/cpu/profiler/peaks.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "base/aligned_bytes.h"
#include "targets/cpu/library/ranges.h"
#include "targets/cpu/library/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/profiler/peaks.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tilerun::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Both return a value that depends on all their work, so that the compiler must do it.
float Multiply(float factor, int64_t flops) {
  constexpr int kChains = 12;
  const hn::ScalableTag<float> d;
  const auto x = hn::Set(d, factor);
  hn::Vec<decltype(d)> sums[kChains];
  TILERUN_UNROLL for (int i = 0; i < kChains; ++i) sums[i] = hn::Set(d, static_cast<float>(i));
  for (int64_t left = flops; left > 0; left -= 2 * kChains * static_cast<int64_t>(hn::Lanes(d))) {
    TILERUN_UNROLL for (auto& sum : sums) sum = hn::MulAdd(sum, x, x);
  }
  TILERUN_UNROLL for (int i = 1; i < kChains; ++i) sums[0] = hn::Add(sums[0], sums[i]);
  return hn::GetLane(hn::SumOfLanes(d, sums[0]));
}

// `count` is a multiple of 1,024. A core keeps more reads in flight over several streams.
float Read(const float* data, int64_t count) {
  constexpr int kStreams = 8;
  const hn::ScalableTag<float> d;
  const int64_t length = count / kStreams;
  hn::Vec<decltype(d)> sums[kStreams];
  TILERUN_UNROLL for (auto& sum : sums) sum = hn::Zero(d);
  for (int64_t i = 0; i < length; i += static_cast<int64_t>(hn::Lanes(d))) {
    TILERUN_UNROLL for (int s = 0; s < kStreams; ++s) sums[s] =
        hn::Add(sums[s], hn::Load(d, data + s * length + i));
  }
  TILERUN_UNROLL for (int s = 1; s < kStreams; ++s) sums[0] = hn::Add(sums[0], sums[s]);
  return hn::GetLane(hn::SumOfLanes(d, sums[0]));
}

}  // namespace tilerun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilerun::cpu {

HWY_EXPORT(Multiply);
HWY_EXPORT(Read);

namespace {

constexpr int64_t kLargestBytes = 256 << 20;

// Each thread does `work` of something, at the best of a few tries.
double BestRate(int64_t work, absl::FunctionRef<float(int64_t thread)> body) {
  std::atomic<float> result;
  std::chrono::duration<double> least = std::chrono::hours(1);
  for (int attempt = 0; attempt < 8; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    ParallelFor(ThreadCount(), [&](int64_t thread) { result = body(thread); });
    least =
        std::min<std::chrono::duration<double>>(least, std::chrono::steady_clock::now() - start);
  }
  return static_cast<double>(work * ThreadCount()) / least.count();
}

}  // namespace

Peaks MeasurePeaks() {
  constexpr int64_t kFlops = 200'000'000;
  Peaks peaks = {
      BestRate(kFlops, [](int64_t) { return HWY_DYNAMIC_DISPATCH(Multiply)(0.5F, kFlops); })};

  const int64_t threads = ThreadCount();
  const auto count_for = [&](int64_t bytes) { return RoundUp(bytes / 4 / threads, 1024); };
  const AlignedBytes memory = AllocateAligned(count_for(kLargestBytes) * threads * 4);
  auto* const data = reinterpret_cast<float*>(memory.get());
  library::ForEachRange(count_for(kLargestBytes) * threads, 1, [&](library::Range range) {
    std::fill(data + range.begin, data + range.end, 1.0F);
  });
  for (int64_t bytes = 16 << 10; bytes <= kLargestBytes; bytes *= 4) {
    const int64_t count = count_for(bytes);
    const int64_t passes = CeilDiv(8 << 20, count);
    const double rate = BestRate(4 * count * passes, [&](int64_t thread) {
      float total = 0;
      for (int64_t pass = 0; pass < passes; ++pass)
        total += HWY_DYNAMIC_DISPATCH(Read)(data + thread * count, count);
      return total;
    });
    peaks.bandwidths.emplace_back(bytes, rate);
  }
  return peaks;
}

}  // namespace tilerun::cpu
#endif
