// Cuts a contraction into blocks for lanewise_block.h.
#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/scratch.h"
#include "targets/cpu/products/lanewise_block.h"
#include "targets/cpu/products/multiplier.h"

namespace tilerun::library {
namespace {

constexpr int64_t kMaxBlockDepth = 128;
constexpr int64_t kMaxBlockLength = 1536;  // Along the vector axis.
constexpr int64_t kMaxBlockVectors = 1536;

template <typename T>
class Lanewise final : public Multiplier {
 public:
  // `vector_axis` is not among `axes`, whose columns are treated as more batch.
  Lanewise(const ContractionAxes& axes, Axis vector_axis)
      : outer_axes_(axes.batch),
        row_axes_(axes.rows),
        depth_axes_(OrderedBy(&Axis::lhs, axes.depth)),
        length_(vector_axis.size),
        rows_(PointCount(row_axes_)),
        broadcast_rhs_(vector_axis.rhs == 0) {
    outer_axes_.insert(outer_axes_.end(), axes.columns.begin(), axes.columns.end());
  }

  double cycles() const override {
    const int64_t vectors = CeilDiv(length_, code_.lanes);
    const int64_t sums = broadcast_rhs_ ? RoundUp(rows_ * vectors, kLanewiseRows)
                                        : RoundUp(rows_, kLanewiseRows) * vectors;
    constexpr double kCyclesPerLoad = 1.3;
    return kCyclesPerLoad * static_cast<double>(PointCount(outer_axes_) * sums) *
           static_cast<double>(PointCount(depth_axes_) + 3);
  }

  bool CanFinish() const override { return false; }

  int64_t Split(int64_t threads) override {
    const int64_t outer = PointCount(outer_axes_);
    const int64_t strips = CeilDiv(rows_, kLanewiseRows);
    const int64_t wanted = CeilDiv(threads, outer);
    length_blocks_ = std::clamp(CeilDiv(wanted, strips), CeilDiv(length_, kMaxBlockLength),
                                length_ / code_.lanes);
    const int64_t vectors = CeilDiv(length_, length_blocks_ * code_.lanes);
    row_blocks_ = std::min(strips, std::max(CeilDiv(rows_ * vectors, kMaxBlockVectors), wanted));
    return outer * row_blocks_ * length_blocks_;
  }

  void RunTask(int64_t task, Range depth, Source left, Source right,
               Destination to) const override {
    const auto* const lhs = reinterpret_cast<const T*>(left.data);
    const auto* const rhs = reinterpret_cast<const T*>(right.data);
    T* const out = reinterpret_cast<T*>(to.data) + to.first;
    const Range rows =
        PartOf(rows_, row_blocks_, task / length_blocks_ % row_blocks_, kLanewiseRows);
    const int64_t outer = task / length_blocks_ / row_blocks_;

    // The last vector overlaps the one before it, so both belong to the last block.
    const int64_t whole_length = length_ / code_.lanes * code_.lanes;
    Range part = PartOf(whole_length, length_blocks_, task % length_blocks_, code_.lanes);
    if (part.end == whole_length) part.end = length_;
    const int64_t vectors = CeilDiv(part.size(), code_.lanes);
    const Scratch<int64_t> starts(vectors);
    for (int64_t v = 0; v < vectors; ++v) {
      starts[v] = std::min(part.begin + v * code_.lanes, part.end - code_.lanes);
    }

    // All vectors share a broadcast rhs, so then each of them can be a row.
    const int64_t copies = broadcast_rhs_ ? vectors : 1;
    const int64_t row_count = RoundUp(rows.size() * copies, kLanewiseRows / 2);
    const Scratch<int64_t> lhs_rows(row_count);
    const Scratch<int64_t> out_rows(row_count);
    for (const auto& [array, table] :
         {std::pair(&Axis::lhs, lhs_rows.data()), std::pair(&Axis::out, out_rows.data())}) {
      FillOffsets(row_axes_, array, rows, table);
      for (int64_t r = rows.size() - 1; broadcast_rhs_ && r >= 0; --r) {
        const int64_t row = table[r];
        for (int64_t v = 0; v < vectors; ++v) table[r * vectors + v] = row + starts[v];
      }
      std::fill(table + rows.size() * copies, table + row_count, table[0]);
    }
    if (broadcast_rhs_) starts[0] = 0;

    int64_t lhs_depth[kMaxBlockDepth];
    int64_t rhs_depth[kMaxBlockDepth];
    const Scratch<T> partial_sums(row_count * (vectors / copies) * code_.lanes);
    LanewiseBlock<T> block = {.rows = row_count,
                              .start_count = vectors / copies,
                              .starts = starts.data(),
                              .lhs = lhs + OffsetOf(outer_axes_, &Axis::lhs, outer),
                              .lhs_rows = lhs_rows.data(),
                              .lhs_depth = lhs_depth,
                              .rhs = rhs + OffsetOf(outer_axes_, &Axis::rhs, outer),
                              .rhs_depth = rhs_depth,
                              .broadcast_rhs = broadcast_rhs_,
                              .out = out + OffsetOf(outer_axes_, &Axis::out, outer),
                              .out_rows = out_rows.data(),
                              .partial_sums = partial_sums.data()};
    for (int64_t k = depth.begin; k < depth.end; k += kMaxBlockDepth) {
      const Range points = {k, std::min(k + kMaxBlockDepth, depth.end)};
      FillOffsets(depth_axes_, &Axis::lhs, points, lhs_depth);
      FillOffsets(depth_axes_, &Axis::rhs, points, rhs_depth);
      block.depth = points.size();
      block.is_first = points.begin == depth.begin;
      block.is_last = points.end == depth.end;
      code_.multiply(block);
    }
  }

 private:
  const LanewiseCode<T> code_ = BestLanewiseCode<T>();
  Axes outer_axes_;
  const Axes row_axes_, depth_axes_;
  const int64_t length_, rows_;
  const bool broadcast_rhs_;
  int64_t row_blocks_ = 1;
  int64_t length_blocks_ = 1;
};

template <typename T>
std::unique_ptr<Multiplier> MakeFor(const ContractionAxes& axes) {
  ContractionAxes rest = axes;
  rest.batch = OrderedBy(&Axis::out, axes.batch);
  rest.rows = OrderedBy(&Axis::out, axes.rows);
  for (Axes* group : {&rest.batch, &rest.rows}) {
    if (group->empty()) continue;
    const Axis axis = group->back();
    if (axis.out == 1 && axis.lhs == 1 && axis.rhs <= 1 &&
        axis.size >= BestLanewiseCode<T>().lanes) {
      group->pop_back();
      return std::make_unique<Lanewise<T>>(rest, axis);
    }
  }
  return nullptr;
}

}  // namespace

std::unique_ptr<Multiplier> MakeLanewise(const ContractionSpec& spec) {
  if (!IsFloat(spec.type) || !spec.lhs.IsPlain(spec.type) || !spec.rhs.IsPlain(spec.type)) {
    return nullptr;
  }
  return spec.type == ElementType::kF32 ? MakeFor<float>(spec.axes) : MakeFor<double>(spec.axes);
}

}  // namespace tilerun::library
