// Cuts a contraction into blocks for gemm_block.h.
#include <algorithm>
#include <ranges>
#include <utility>

#include "base/arithmetic.h"
#include "targets/cpu/machine.h"
#include "targets/cpu/products/gemm_task.h"
#include "targets/cpu/products/multiplier.h"

namespace tilerun::library {
namespace {

constexpr int64_t kMaxBlockRows = 1536;
constexpr int64_t kMaxBlockColumns = 1024;
constexpr double kCyclesPerTask = 1500;  // For its tables.

// Steps of up to this many bytes use the cache as well as a packed copy would.
constexpr int64_t kShortStepBytes = 256;

// The quickest that this CPU has for the operands' types.
Arithmetic ArithmeticFor(const ContractionSpec& spec) {
  using enum Arithmetic;
  using enum ElementType;
  const auto has = [](Arithmetic wanted) { return BestGemmCode<float>(wanted).has_value(); };
  if (spec.type != kS32) {
    return spec.lhs.IsPlain(kBF16) && spec.rhs.IsPlain(kBF16) && has(kBf16Pairs) ? kBf16Pairs
                                                                                 : kFloats;
  }
  if (ByteWidth(spec.lhs.type) == 1 && spec.rhs.type == kS8 && has(kByteQuads)) return kByteQuads;
  const auto is_short = [](ElementType type) { return ByteWidth(type) == 1 || type == kS16; };
  return is_short(spec.lhs.type) && is_short(spec.rhs.type) ? kS16Pairs : kIntegers;
}

template <typename T>
class Gemm final : public Multiplier {
 public:
  explicit Gemm(const ContractionSpec& spec)
      : plan_(spec, ArithmeticFor(spec)),
        batch_(PointCount(plan_.axes.batch)),
        rows_(PointCount(plan_.axes.rows)),
        columns_(PointCount(plan_.axes.columns)),
        depth_(CeilDiv(PointCount(plan_.axes.depth), plan_.group)) {
    const ContractionAxes& axes = plan_.axes;
    plan_.rhs_step = StepOfUnpackedRhs();
    plan_.packs_lhs = !plan_.lhs_reader && LhsStepsAreLong() &&
                      RunLength(axes.rows, &Axis::lhs) >= kRegisterTileRows &&
                      columns_ > 2 * plan_.code.panel_columns;
    // The CPU foresees short steps by itself.
    const bool is_stream = plan_.rhs_step > 0 && plan_.rhs_step * kBytes <= kShortStepBytes;
    plan_.fetches_ahead =
        !is_stream &&
        spec.rhs.BytesOf(batch_ * columns_ * PointCount(axes.depth)) > HostMachine().l2_bytes / 2;
    column_unit_ = plan_.code.panel_columns;
    if (spec.grain > 0 && CanFinish() && column_unit_ % spec.grain != 0) column_unit_ = spec.grain;
  }

  double cycles() const override {
    const auto real = [](int64_t count) { return static_cast<double>(count); };
    const GemmCode<T>& code = plan_.code;
    const ContractionAxes& axes = plan_.axes;
    const double lanes = real(code.lanes);
    // Two multiply-adds start in a cycle, but each takes four, which bounds the small tiles.
    const double tiles =
        real(CeilDiv(rows_, kRegisterTileRows) * CeilDiv(columns_, code.panel_columns));
    const double step =
        std::max(real(RoundUp(rows_, 2) * CeilDiv(columns_, code.lanes)) / 2, 4 * tiles);
    const double pack_rhs = RunLength(axes.columns, &Axis::rhs) >= code.lanes ? 2 / lanes
                            : RunLength(axes.depth, &Axis::rhs) >= 4          ? kBytes / 8.0
                                                                              : 1.2;
    const double pack_lhs = LhsStepsAreLong() ? 0.5 : 0;  // Or the misses of not packing.
    const double store =
        real(CeilDiv(depth_, kMaxBlockDepth)) * 2 / lanes + (plan_.stores_vectors() ? 0 : 2);
    return real(batch_) * (real(depth_) * (step + real(RoundUp(columns_, code.lanes)) * pack_rhs +
                                           real(rows_) * pack_lhs) +
                           real(rows_ * columns_) * store);
  }

  bool CanFinish() const override {
    return plan_.grain > 0 && RunLength(plan_.axes.columns, &Axis::out) % plan_.grain == 0;
  }

  int64_t Split(int64_t threads) override {
    const int64_t block_depth = CeilDiv(depth_, CeilDiv(depth_, kMaxBlockDepth));
    const int64_t units = CeilDiv(columns_, column_unit_);
    // The next block needs room too, if it is fetched meanwhile.
    const int64_t packed_rhs_bytes = HostMachine().l2_bytes / (IsTall() ? 2 : 4);
    const int64_t max_columns = std::min(packed_rhs_bytes / kBytes / block_depth, kMaxBlockColumns);
    column_blocks_ = CeilDiv(units, std::max<int64_t>(max_columns / column_unit_, 1));
    row_blocks_ = CeilDiv(rows_, kMaxBlockRows);

    if (const int64_t tasks = batch_ * row_blocks_ * column_blocks_;
        tasks % threads != 0 && tasks < 6 * threads) {
      CutFurther(threads);
    }
    // Small products share their tables of offsets.
    const bool one_block = row_blocks_ * column_blocks_ == 1 && depth_ <= kMaxBlockDepth;
    batch_blocks_ = one_block ? std::min(batch_, 4 * threads) : batch_;
    return batch_blocks_ * row_blocks_ * column_blocks_;
  }

  void RunTask(int64_t task, Range depth, Source lhs, Source rhs, Destination out) const override {
    const bool is_last = task + 1 == batch_blocks_ * row_blocks_ * column_blocks_;
    MultiplyShare(plan_, ShareOf(task), is_last ? GemmShare() : ShareOf(task + 1), depth, lhs, rhs,
                  out);
  }

 private:
  static constexpr int64_t kBytes = sizeof(T);

  // Each cut of the rows packs rhs once more, and each cut of the columns reads lhs once more. So
  // this takes the cuts that end soonest, and counts the work too, which others could have used.
  void CutFurther(int64_t threads) {
    const int64_t units = CeilDiv(columns_, column_unit_);
    const int64_t strips = CeilDiv(rows_, kRegisterTileRows);
    const auto cost = [&](int64_t row_blocks, int64_t column_blocks) {
      const auto rows = static_cast<double>(CeilDiv(strips, row_blocks) * kRegisterTileRows);
      const auto columns = static_cast<double>(CeilDiv(units, column_blocks) * column_unit_);
      const double step = rows * columns / static_cast<double>(2 * plan_.code.lanes) +
                          (columns / 8 + rows / 32) * kBytes;
      const int64_t tasks = batch_ * row_blocks * column_blocks;
      return (step * static_cast<double>(depth_) + kCyclesPerTask) *
             (static_cast<double>(CeilDiv(tasks, threads)) +
              static_cast<double>(tasks) / static_cast<double>(4 * threads));
    };
    const int64_t least_rows = row_blocks_;
    const int64_t least_columns = column_blocks_;
    for (int64_t rows = least_rows; rows <= std::min(strips, least_rows + threads); ++rows) {
      const int64_t rounds = CeilDiv(batch_ * rows * least_columns, threads);
      for (const int64_t filled : {rounds, rounds + 1}) {
        const int64_t columns = std::min(filled * threads / (batch_ * rows), units);
        if (cost(rows, columns) >= cost(row_blocks_, column_blocks_)) continue;
        row_blocks_ = rows;
        column_blocks_ = columns;
      }
    }
  }

  GemmShare ShareOf(int64_t task) const {
    return {PartOf(batch_, batch_blocks_, task / column_blocks_ / row_blocks_),
            PartOf(rows_, row_blocks_, task / column_blocks_ % row_blocks_, kRegisterTileRows),
            PartOf(columns_, column_blocks_, task % column_blocks_, column_unit_)};
  }

  // 0 if packing pays, as it does for more rows. Rows of rhs that are far apart need more pages and
  // more lines of the cache, and may fall in few of its sets.
  int64_t StepOfUnpackedRhs() const {
    const int64_t step = InnerStride(plan_.axes.depth, &Axis::rhs);
    for (int64_t even = step; const Axis& axis : std::views::reverse(plan_.axes.depth)) {
      if (std::exchange(even, even * axis.size) != axis.rhs) return 0;
    }
    const int64_t bytes = step * kBytes;
    const int64_t most_rows = bytes % 64 == 0 && bytes % 8192 != 0 ? 384 : 64;
    const bool has_wide_panels = plan_.code.panel_columns * kBytes >= kShortStepBytes;
    return bytes <= kShortStepBytes || (has_wide_panels && rows_ <= most_rows) ? step : 0;
  }

  bool IsTall() const { return !plan_.fetches_ahead || rows_ > kMostRowsToFetchAhead; }

  bool LhsStepsAreLong() const {
    return InnerStride(plan_.axes.depth, &Axis::lhs) * kBytes > kShortStepBytes;
  }

  GemmPlan<T> plan_;
  const int64_t batch_, rows_, columns_;
  const int64_t depth_;  // In words.
  int64_t column_unit_ = 1;
  int64_t batch_blocks_ = 1;
  int64_t row_blocks_ = 1;
  int64_t column_blocks_ = 1;
};

}  // namespace

std::unique_ptr<Multiplier> MakeGemm(const ContractionSpec& spec) {
  if (spec.type == ElementType::kF64) return std::make_unique<Gemm<double>>(spec);
  return std::make_unique<Gemm<float>>(spec);
}

}  // namespace tilerun::library
