#include "targets/cpu/products/contraction.h"

#include <algorithm>
#include <bit>
#include <complex>
#include <utility>
#include <vector>

#include "base/float_mode.h"
#include "base/scratch.h"
#include "base/status.h"
#include "base/tasks/parallel.h"
#include "targets/cpu/products/multiplier.h"

namespace tilerun::library {
namespace {

// The number of elements from the first that the axes reach in one array to the last.
int64_t Extent(const ContractionAxes& axes, Stride array) {
  int64_t extent = 1;
  for (const Axes* group : {&axes.batch, &axes.rows, &axes.columns, &axes.depth}) {
    for (const Axis& axis : *group) extent += (axis.size - 1) * axis.*array;
  }
  return extent;
}

// The elements of the result, as lines of evenly spaced ones.
struct ResultLines {
  explicit ResultLines(const ContractionAxes& axes) {
    for (const Axes* group : {&axes.batch, &axes.rows, &axes.columns}) {
      for (const Axis& axis : *group) starts.push_back({.size = axis.size, .out = axis.out});
    }
    starts = OrderedBy(&Axis::out, starts);
    if (starts.empty()) return;
    line = starts.back();
    starts.pop_back();
  }

  Axes starts;
  Axis line;
};

// With no terms to add, or no elements to write.
class EmptyContraction final : public Contraction {
 public:
  explicit EmptyContraction(const ContractionSpec& spec)
      : result_(spec.axes), bytes_(ByteWidth(spec.type)) {}

  void Run(Source, Source, Destination out) const override {
    const Axis line = result_.line;
    const int64_t line_count = line.size == 0 ? 0 : PointCount(result_.starts);
    const std::vector<std::byte> zeros(line.size * bytes_);
    for (int64_t i = 0; i < line_count; ++i) {
      const int64_t first = out.first + OffsetOf(result_.starts, &Axis::out, i);
      if (out.epilogue != nullptr) out.epilogue->take(zeros.data(), first, line.size);
      for (int64_t j = 0; j < line.size && out.epilogue == nullptr; ++j) {
        std::fill_n(out.data + (first + j * line.out) * bytes_, bytes_, std::byte{0});
      }
    }
  }

 private:
  const ResultLines result_;
  const int64_t bytes_;
};

// A small result of long sums, such as the gradient of a filter, gives threads too little to share
// unless the sums are cut too. That changes their rounding, so only the shapes decide it.
int64_t DepthParts(const ContractionAxes& axes) {
  constexpr int64_t kMinPartDepth = 1024;
  constexpr int64_t kMaxPartialSums = 128 << 10;
  const int64_t parts =
      std::min(PointCount(axes.depth) / kMinPartDepth, kMaxPartialSums / Extent(axes, &Axis::out));
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(parts, 1, 32)));
}

// T is the type of the sums, unsigned for integers so that they wrap.
template <typename T>
class RealContraction final : public Contraction {
 public:
  explicit RealContraction(const ContractionSpec& spec)
      : result_(spec.axes),
        depth_(PointCount(spec.axes.depth)),
        depth_parts_(DepthParts(spec.axes)),
        out_extent_(Extent(spec.axes, &Axis::out)),
        grain_(spec.grain) {
    // Sums that an epilogue cannot take as they are made go through memory.
    const auto cycles_of = [&](const Multiplier& multiplier) {
      const bool waits = grain_ > 0 && !multiplier.CanFinish();
      return multiplier.cycles() + (waits ? static_cast<double>(out_extent_) / 2 : 0);
    };
    for (const bool swapped : {false, true}) {
      for (const auto make : {MakeGemm, MakeLanewise}) {
        auto candidate = make(swapped ? spec.Swapped() : spec);
        if (candidate && (!multiplier_ || cycles_of(*candidate) < cycles_of(*multiplier_))) {
          multiplier_ = std::move(candidate);
          swapped_ = swapped;
        }
      }
    }
    const int64_t threads = UsefulThreads(multiplier_->cycles());
    tasks_per_part_ = multiplier_->Split(CeilDiv(threads, depth_parts_));
    is_parallel_ = threads > 1;
  }

  void Run(Source lhs, Source rhs, Destination out) const override {
    if (out.epilogue != nullptr && (depth_parts_ > 1 || !multiplier_->CanFinish())) {
      return RunAndThenFinish(lhs, rhs, out);
    }
    if (swapped_) std::swap(lhs, rhs);
    const Scratch<T> later_parts((depth_parts_ - 1) * out_extent_);
    const auto run_task = [&](int64_t task) {
      const int64_t part = task / tasks_per_part_;
      multiplier_->RunTask(task % tasks_per_part_, PartOf(depth_, depth_parts_, part), lhs, rhs,
                           part == 0 ? out : To(&later_parts[(part - 1) * out_extent_]));
    };
    const int64_t tasks = depth_parts_ * tasks_per_part_;
    const ScopedFlushSubnormals flush;
    if (is_parallel_) {
      ParallelFor(tasks, run_task);
    } else {
      for (int64_t task = 0; task < tasks; ++task) run_task(task);
    }
    for (int64_t part = 1; part < depth_parts_; ++part) {
      AddTo(reinterpret_cast<T*>(out.data) + out.first, &later_parts[(part - 1) * out_extent_]);
    }
  }

 private:
  static Destination To(T* sums) { return {reinterpret_cast<std::byte*>(sums)}; }

  void RunAndThenFinish(Source lhs, Source rhs, Destination out) const {
    const Scratch<T> sums(out_extent_);
    Run(lhs, rhs, To(sums.data()));
    const int64_t grains = result_.line.size / grain_;
    ForEachRange(PointCount(result_.starts) * grains, static_cast<double>(grain_) / 2,
                 [&](Range all) {
                   for (int64_t i = all.begin, count = 0; i < all.end; i += count) {
                     count = std::min(grains - i % grains, all.end - i);
                     const int64_t first =
                         OffsetOf(result_.starts, &Axis::out, i / grains) + i % grains * grain_;
                     out.epilogue->take(To(&sums[first]).data, out.first + first, count * grain_);
                   }
                 });
  }

  void AddTo(T* result, const T* part) const {
    const Axis line = result_.line;
    for (int64_t i = 0, count = PointCount(result_.starts); i < count; ++i) {
      const int64_t start = OffsetOf(result_.starts, &Axis::out, i);
      for (int64_t j = 0; j < line.size; ++j) {
        result[start + j * line.out] += part[start + j * line.out];
      }
    }
  }

  const ResultLines result_;
  const int64_t depth_, depth_parts_, out_extent_, grain_;
  std::unique_ptr<Multiplier> multiplier_;
  bool swapped_ = false;
  bool is_parallel_ = false;
  int64_t tasks_per_part_ = 1;
};

// (a + bi) * z is a * z + b * (iz). So a complex contraction is a real one of twice the depth and
// twice the columns, whose rhs is the complex one followed by a copy multiplied by i.
template <typename T>
class ComplexContraction final : public Contraction {
 public:
  explicit ComplexContraction(const ContractionSpec& spec)
      : swapped_(Extent(spec.axes, &Axis::lhs) < Extent(spec.axes, &Axis::rhs)),
        rhs_parts_(2 * Extent(spec.axes, swapped_ ? &Axis::lhs : &Axis::rhs)),
        real_({RealType(spec.type), RealAxes(swapped_ ? spec.axes.Swapped() : spec.axes)}) {}

  void Run(Source lhs, Source rhs, Destination out) const override {
    if (swapped_) std::swap(lhs, rhs);
    const T* z = reinterpret_cast<const T*>(rhs.data);
    const Scratch<T> doubled(2 * rhs_parts_);
    T* const iz = &doubled[rhs_parts_];
    ForEachRange(rhs_parts_ / 2, /*cycles_each=*/3, [&](Range range) {
      std::copy(z + 2 * range.begin, z + 2 * range.end, &doubled[2 * range.begin]);
      for (int64_t i = 2 * range.begin; i < 2 * range.end; i += 2) {
        iz[i] = -z[i + 1];
        iz[i + 1] = z[i];
      }
    });
    real_.Run(lhs, {reinterpret_cast<const std::byte*>(doubled.data())},
              {.data = out.data, .first = 2 * out.first});
  }

 private:
  ContractionAxes RealAxes(ContractionAxes axes) const {
    for (Axes* group : {&axes.batch, &axes.rows, &axes.columns, &axes.depth}) {
      for (Axis& axis : *group) axis = {axis.size, 2 * axis.lhs, 2 * axis.rhs, 2 * axis.out};
    }
    axes.depth.push_back({.size = 2, .lhs = 1, .rhs = rhs_parts_});
    axes.columns.push_back({.size = 2, .rhs = 1, .out = 1});
    return axes;
  }

  const bool swapped_;  // So that the smaller operand is the one copied.
  const int64_t rhs_parts_;
  const RealContraction<T> real_;
};

}  // namespace

int64_t ResultRun(const ContractionAxes& axes) {
  return std::max(RunLength(OrderedBy(&Axis::out, axes.rows), &Axis::out),
                  RunLength(OrderedBy(&Axis::out, axes.columns), &Axis::out));
}

std::unique_ptr<Contraction> Contraction::Plan(const ContractionSpec& spec) {
  using enum ElementType;
  TILERUN_CHECK(spec.grain == 0 ||
                (!IsComplex(spec.type) && ResultRun(spec.axes) % spec.grain == 0));
  if (spec.axes.result_count() == 0 || PointCount(spec.axes.depth) == 0) {
    return std::make_unique<EmptyContraction>(spec);
  }
  if (spec.type == kF32) return std::make_unique<RealContraction<float>>(spec);
  if (spec.type == kF64) return std::make_unique<RealContraction<double>>(spec);
  if (spec.type == kS32) return std::make_unique<RealContraction<uint32_t>>(spec);
  if (spec.type == kC64) return std::make_unique<ComplexContraction<float>>(spec);
  TILERUN_CHECK(spec.type == kC128);
  return std::make_unique<ComplexContraction<double>>(spec);
}

}  // namespace tilerun::library
