#include "targets/cpu/products/contraction.h"

#include <algorithm>
#include <bit>
#include <complex>
#include <utility>

#include "base/float_mode.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "targets/cpu/library/scratch.h"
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
template <typename T>
class EmptyContraction final : public Contraction {
 public:
  explicit EmptyContraction(const ContractionAxes& axes) : result_(axes) {}

  void Run(const std::byte*, const std::byte*, std::byte* out) const override {
    const int64_t line_count = result_.line.size == 0 ? 0 : PointCount(result_.starts);
    for (int64_t i = 0; i < line_count; ++i) {
      T* line = reinterpret_cast<T*>(out) + OffsetOf(result_.starts, &Axis::out, i);
      for (int64_t j = 0; j < result_.line.size; ++j) line[j * result_.line.out] = 0;
    }
  }

 private:
  const ResultLines result_;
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

template <typename T>
class RealContraction final : public Contraction {
 public:
  explicit RealContraction(const ContractionAxes& axes)
      : result_(axes),
        depth_(PointCount(axes.depth)),
        depth_parts_(DepthParts(axes)),
        out_extent_(Extent(axes, &Axis::out)) {
    for (const bool swapped : {false, true}) {
      for (const auto make : {MakeGemm<T>, MakeLanewise<T>}) {
        auto candidate = make(swapped ? axes.Swapped() : axes);
        if (candidate && (!multiplier_ || candidate->cycles() < multiplier_->cycles())) {
          multiplier_ = std::move(candidate);
          swapped_ = swapped;
        }
      }
    }
    const int64_t threads = UsefulThreads(multiplier_->cycles());
    tasks_per_part_ = multiplier_->Split(CeilDiv(threads, depth_parts_));
    is_parallel_ = threads > 1;
  }

  void Run(const std::byte* lhs, const std::byte* rhs, std::byte* out) const override {
    if (swapped_) std::swap(lhs, rhs);
    T* const result = reinterpret_cast<T*>(out);
    const Scratch<T> later_parts((depth_parts_ - 1) * out_extent_);
    const auto run_task = [&](int64_t task) {
      const int64_t part = task / tasks_per_part_;
      multiplier_->RunTask(task % tasks_per_part_, PartOf(depth_, depth_parts_, part),
                           reinterpret_cast<const T*>(lhs), reinterpret_cast<const T*>(rhs),
                           part == 0 ? result : &later_parts[(part - 1) * out_extent_]);
    };
    const int64_t tasks = depth_parts_ * tasks_per_part_;
    const ScopedFlushSubnormals flush;
    if (is_parallel_) {
      ThreadPool::Shared().ParallelFor(tasks, run_task);
    } else {
      for (int64_t task = 0; task < tasks; ++task) run_task(task);
    }
    for (int64_t part = 1; part < depth_parts_; ++part) {
      AddTo(result, &later_parts[(part - 1) * out_extent_]);
    }
  }

 private:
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
  const int64_t depth_, depth_parts_, out_extent_;
  std::unique_ptr<Multiplier<T>> multiplier_;
  bool swapped_ = false;
  bool is_parallel_ = false;
  int64_t tasks_per_part_ = 1;
};

// (a + bi) * z is a * z + b * (iz). So a complex contraction is a real one of twice the depth and
// twice the columns, whose rhs is the complex one followed by a copy multiplied by i.
template <typename T>
class ComplexContraction final : public Contraction {
 public:
  explicit ComplexContraction(const ContractionAxes& axes)
      : swapped_(Extent(axes, &Axis::lhs) < Extent(axes, &Axis::rhs)),
        rhs_parts_(2 * Extent(axes, swapped_ ? &Axis::lhs : &Axis::rhs)),
        real_(RealAxes(swapped_ ? axes.Swapped() : axes)) {}

  void Run(const std::byte* lhs, const std::byte* rhs, std::byte* out) const override {
    if (swapped_) std::swap(lhs, rhs);
    const T* z = reinterpret_cast<const T*>(rhs);
    const Scratch<T> doubled(2 * rhs_parts_);
    T* const iz = &doubled[rhs_parts_];
    ForEachRange(rhs_parts_ / 2, /*cycles_each=*/3, [&](Range range) {
      std::copy(z + 2 * range.begin, z + 2 * range.end, &doubled[2 * range.begin]);
      for (int64_t i = 2 * range.begin; i < 2 * range.end; i += 2) {
        iz[i] = -z[i + 1];
        iz[i + 1] = z[i];
      }
    });
    real_.Run(lhs, reinterpret_cast<const std::byte*>(doubled.data()), out);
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

template <typename T>
std::unique_ptr<Contraction> PlanFor(bool is_complex, const ContractionAxes& axes) {
  if (axes.result_count() == 0 || PointCount(axes.depth) == 0) {
    if (is_complex) return std::make_unique<EmptyContraction<std::complex<T>>>(axes);
    return std::make_unique<EmptyContraction<T>>(axes);
  }
  if (is_complex) return std::make_unique<ComplexContraction<T>>(axes);
  return std::make_unique<RealContraction<T>>(axes);
}

}  // namespace

std::unique_ptr<Contraction> Contraction::Plan(ElementType type, const ContractionAxes& axes) {
  if (RealType(type) == ElementType::kF32) return PlanFor<float>(IsComplex(type), axes);
  TILERUN_CHECK(RealType(type) == ElementType::kF64);
  return PlanFor<double>(IsComplex(type), axes);
}

}  // namespace tilerun::library
