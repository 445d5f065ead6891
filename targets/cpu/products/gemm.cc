// Cuts a contraction into blocks for gemm_block.h.
#include <algorithm>

#include "base/arithmetic.h"
#include "targets/cpu/library/scratch.h"
#include "targets/cpu/machine.h"
#include "targets/cpu/products/gemm_block.h"
#include "targets/cpu/products/multiplier.h"

namespace tilerun::library {
namespace {

constexpr int64_t kMaxBlockDepth = 320;
constexpr int64_t kMaxBlockRows = 1536;
constexpr int64_t kMaxBlockColumns = 1024;

// Steps of up to this many bytes use the cache as well as a packed copy would.
constexpr int64_t kShortStepBytes = 256;

template <typename T>
class Gemm final : public Multiplier<T> {
 public:
  explicit Gemm(const ContractionAxes& axes)
      : batch_axes_(OrderedBy(&Axis::out, axes.batch)),
        row_axes_(OrderedBy(&Axis::lhs, axes.rows)),
        column_axes_(OrderedBy(&Axis::out, axes.columns)),
        depth_axes_(OrderedBy(&Axis::lhs, axes.depth)),
        batch_(PointCount(batch_axes_)),
        rows_(PointCount(row_axes_)),
        columns_(PointCount(column_axes_)),
        depth_(PointCount(depth_axes_)) {
    const int64_t rhs_step = InnerStride(depth_axes_, &Axis::rhs);
    if (depth_axes_.size() == 1 && rhs_step * kBytes <= kShortStepBytes) rhs_step_ = rhs_step;
    pack_lhs_ = LhsStepsAreLong() && RunLength(row_axes_, &Axis::lhs) >= kRegisterTileRows &&
                columns_ > 2 * code_.panel_columns;
  }

  double cycles() const override {
    const auto real = [](int64_t count) { return static_cast<double>(count); };
    const double lanes = real(code_.lanes);
    // Two multiply-adds start in a cycle, but each takes four, which bounds the small tiles.
    const double tiles =
        real(CeilDiv(rows_, kRegisterTileRows) * CeilDiv(columns_, code_.panel_columns));
    const double step =
        std::max(real(RoundUp(rows_, 2) * CeilDiv(columns_, code_.lanes)) / 2, 4 * tiles);
    const double pack_rhs = RunLength(column_axes_, &Axis::rhs) >= code_.lanes ? 2 / lanes
                            : RunLength(depth_axes_, &Axis::rhs) >= 4          ? kBytes / 8.0
                                                                               : 1.2;
    const double pack_lhs = LhsStepsAreLong() ? 0.5 : 0;  // Or the misses of not packing.
    const double store = RunLength(column_axes_, &Axis::out) >= code_.lanes ? 2 / lanes : 2;
    return real(batch_) * (real(depth_) * (step + real(RoundUp(columns_, code_.lanes)) * pack_rhs +
                                           real(rows_) * pack_lhs) +
                           real(rows_ * columns_) * real(CeilDiv(depth_, kMaxBlockDepth)) * store);
  }

  int64_t Split(int64_t threads) override {
    const int64_t block_depth = CeilDiv(depth_, CeilDiv(depth_, kMaxBlockDepth));
    const int64_t panels = CeilDiv(columns_, code_.panel_columns);
    const int64_t strips = CeilDiv(rows_, kRegisterTileRows);
    const int64_t packed_rhs_bytes = HostMachine().l2_bytes / 2;
    const int64_t max_columns = std::min(packed_rhs_bytes / kBytes / block_depth, kMaxBlockColumns);
    column_blocks_ = CeilDiv(panels, max_columns / code_.panel_columns);
    row_blocks_ = CeilDiv(rows_, kMaxBlockRows);

    // Every cut costs a second pass over one operand, so cut only until the threads are even.
    for (int64_t tasks = batch_ * row_blocks_ * column_blocks_;
         tasks % threads != 0 && tasks < 6 * threads;
         tasks = batch_ * row_blocks_ * column_blocks_) {
      const bool can_cut_rows = row_blocks_ < strips;
      const bool can_cut_columns = column_blocks_ < panels;
      if (!can_cut_rows && !can_cut_columns) break;
      const bool taller = rows_ / row_blocks_ >= columns_ / column_blocks_;
      ++(can_cut_rows && (taller || !can_cut_columns) ? row_blocks_ : column_blocks_);
    }
    // Small products share their tables of offsets.
    const bool one_block = row_blocks_ * column_blocks_ == 1 && depth_ <= kMaxBlockDepth;
    batch_blocks_ = one_block ? std::min(batch_, 4 * threads) : batch_;
    return batch_blocks_ * row_blocks_ * column_blocks_;
  }

  void RunTask(int64_t task, Range depth, const T* lhs, const T* rhs, T* out) const override {
    const Range columns =
        PartOf(columns_, column_blocks_, task % column_blocks_, code_.panel_columns);
    const Range rows =
        PartOf(rows_, row_blocks_, task / column_blocks_ % row_blocks_, kRegisterTileRows);
    const Range batch = PartOf(batch_, batch_blocks_, task / column_blocks_ / row_blocks_);
    const int64_t padded_rows = RoundUp(rows.size(), kRegisterTileRows);
    const int64_t padded_columns = RoundUp(columns.size(), code_.panel_columns);
    const int64_t depth_blocks = CeilDiv(depth.size(), kMaxBlockDepth);
    const int64_t max_depth = CeilDiv(depth.size(), depth_blocks);

    const Scratch<int64_t> tables(2 * padded_rows + 2 * padded_columns + 3 * max_depth);
    int64_t* const lhs_rows = tables.data();
    int64_t* const out_rows = lhs_rows + padded_rows;
    int64_t* const rhs_columns = out_rows + padded_rows;
    int64_t* const out_columns = rhs_columns + padded_columns;
    int64_t* const lhs_depth = out_columns + padded_columns;
    int64_t* const rhs_depth = lhs_depth + max_depth;
    int64_t* const packed_depth = rhs_depth + max_depth;
    FillPaddedOffsets(row_axes_, &Axis::lhs, rows, padded_rows, lhs_rows);
    FillPaddedOffsets(row_axes_, &Axis::out, rows, padded_rows, out_rows);
    FillPaddedOffsets(column_axes_, &Axis::rhs, columns, padded_columns, rhs_columns);
    FillPaddedOffsets(column_axes_, &Axis::out, columns, padded_columns, out_columns);
    for (int64_t k = 0; pack_lhs_ && k < max_depth; ++k) packed_depth[k] = k * kRegisterTileRows;

    const Scratch<T> packed(max_depth * (padded_columns + kPackedRows));
    GemmBlock<T> block = {
        .rows = rows.size(),
        .columns = columns.size(),
        .lhs = {.rows = lhs_rows, .columns = lhs_depth},
        .rhs = {.rows = rhs_depth, .columns = rhs_columns},
        .out = {.rows = out_rows, .columns = out_columns},
        .rhs_step = rhs_step_,
        .packed_rhs = packed.data(),
        .packed_lhs = pack_lhs_ ? packed.data() + max_depth * padded_columns : nullptr,
        .packed_lhs_columns = packed_depth};
    for (int64_t i = 0; i < depth_blocks; ++i) {
      const Range part = PartOf(depth.size(), depth_blocks, i);
      const Range points = {depth.begin + part.begin, depth.begin + part.end};
      FillOffsets(depth_axes_, &Axis::lhs, points, lhs_depth);
      FillOffsets(depth_axes_, &Axis::rhs, points, rhs_depth);
      block.depth = part.size();
      block.accumulate = i > 0;
      for (int64_t b = batch.begin; b < batch.end; ++b) {
        block.lhs.data = lhs + OffsetOf(batch_axes_, &Axis::lhs, b);
        block.rhs.data = rhs + OffsetOf(batch_axes_, &Axis::rhs, b);
        block.out.data = out + OffsetOf(batch_axes_, &Axis::out, b);
        code_.multiply(block);
      }
    }
  }

 private:
  static constexpr int64_t kBytes = sizeof(T);

  bool LhsStepsAreLong() const {
    return InnerStride(depth_axes_, &Axis::lhs) * kBytes > kShortStepBytes;
  }

  const GemmCode<T> code_ = BestGemmCode<T>();
  const Axes batch_axes_, row_axes_, column_axes_, depth_axes_;
  const int64_t batch_, rows_, columns_, depth_;
  int64_t rhs_step_ = 0;
  bool pack_lhs_ = false;
  int64_t batch_blocks_ = 1;
  int64_t row_blocks_ = 1;
  int64_t column_blocks_ = 1;
};

}  // namespace

template <typename T>
std::unique_ptr<Multiplier<T>> MakeGemm(const ContractionAxes& axes) {
  return std::make_unique<Gemm<T>>(axes);
}

template std::unique_ptr<Multiplier<float>> MakeGemm(const ContractionAxes&);
template std::unique_ptr<Multiplier<double>> MakeGemm(const ContractionAxes&);

}  // namespace tilerun::library
