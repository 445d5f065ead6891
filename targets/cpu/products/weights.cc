#include "targets/cpu/products/weights.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <numeric>

#include "base/float_mode.h"
#include "compiler/eval/convert.h"
#include "targets/cpu/library/scratch.h"
#include "targets/cpu/machine.h"
#include "targets/cpu/products/contraction.h"
#include "targets/cpu/products/gemm_block.h"

namespace tilerun::library {
namespace {

// Up to here, widening again for each few rows costs less than packing does.
constexpr int64_t kMostStreamedRows = 6;
constexpr int64_t kMostStreamedRowsIfTransposed = 16;
// The lines that are read side by side.
constexpr int64_t kLinesAtOnce = 16;

constexpr int64_t kMaxBlockDepth = 256;
constexpr int64_t kMaxBlockRows = 1536;

void RunTasks(int64_t count, double cycles, absl::FunctionRef<void(int64_t)> task) {
  if (UsefulThreads(cycles) > 1) return ThreadPool::Shared().ParallelFor(count, task);
  for (int64_t i = 0; i < count; ++i) task(i);
}

const std::byte* BytesOf(const float* data) { return reinterpret_cast<const std::byte*>(data); }

std::unique_ptr<Contraction> PlanDense(const WeightsLayout& layout, int64_t rows, int64_t columns) {
  return Contraction::Plan(ElementType::kF32, AxesOf(layout, rows, columns));
}

}  // namespace

ContractionAxes AxesOf(const WeightsLayout& layout, int64_t rows, int64_t columns) {
  return {.rows = {{.size = rows, .lhs = layout.depth, .out = layout.columns}},
          .columns = {{.size = columns, .rhs = layout.is_transposed ? layout.depth : 1, .out = 1}},
          .depth = {{.size = layout.depth, .lhs = 1, .rhs = layout.is_transposed ? 1 : columns}}};
}

struct WeightsProduct::Call {
  int64_t rows;
  const float* x;
  const std::byte* weights;
  const float* scales;
  float* out;
};

WeightsProduct::WeightsProduct(const WeightsLayout& layout)
    : layout_(layout), code_(BestWeightsCode(layout.type)) {
  if (ByteWidth(layout.type) > 1) return;
  std::array<uint8_t, 256> bytes;
  std::iota(bytes.begin(), bytes.end(), 0);
  eval::Convert(layout.type, reinterpret_cast<const std::byte*>(bytes.data()), ElementType::kF32,
                reinterpret_cast<std::byte*>(table_.data()), std::ssize(bytes));
}

void WeightsProduct::Run(int64_t rows, const float* x, const std::byte* weights,
                         const float* scales, float* out) const {
  if (rows == 0 || layout_.columns == 0 || layout_.depth == 0) {
    std::fill_n(out, rows * layout_.columns, 0.0F);
    return;
  }
  const ScopedFlushSubnormals flush;
  const Call call = {rows, x, weights, scales, out};
  const bool is_dense = layout_.type == ElementType::kF32 && scales == nullptr;
  if (layout_.is_transposed) {
    if (rows <= (is_dense ? 2 : kMostStreamedRowsIfTransposed)) return StreamAlongDepth(call);
    if (!is_dense) return WidenColumnsAndMultiply(call);
  } else {
    if (rows <= kMostStreamedRows) return StreamAlongColumns(call);
    if (!is_dense) return PackAndMultiply(call);
  }
  PlanDense(layout_, rows, layout_.columns)
      ->Run(BytesOf(x), weights, reinterpret_cast<std::byte*>(out));
}

WeightLines WeightsProduct::LinesOf(const Call& call, Range depth, Range columns) const {
  const auto [across, along] =
      layout_.is_transposed ? std::pair(columns, depth) : std::pair(depth, columns);
  const int64_t step = layout_.is_transposed ? layout_.depth : layout_.columns;
  return {call.weights + (across.begin * step + along.begin) * ByteWidth(layout_.type),
          across.size(), along.size(), step, table_.data()};
}

int64_t WeightsProduct::GroupEnd(int64_t k, int64_t limit) const {
  return layout_.group > 0 ? std::min((k / layout_.group + 1) * layout_.group, limit) : limit;
}

const float* WeightsProduct::ScalesAt(const Call& call, int64_t k, int64_t column) const {
  return layout_.group > 0 ? call.scales + k / layout_.group * layout_.columns + column : nullptr;
}

double WeightsProduct::CyclesOf(const Call& call) const {
  return static_cast<double>(layout_.depth * layout_.columns) * static_cast<double>(call.rows + 2) /
         16;
}

// Threads share the depth as well as the columns, so that each reads whole stretches of memory.
// That changes the order of the sums, so only the sizes decide it.
void WeightsProduct::StreamAlongColumns(const Call& call) const {
  constexpr int64_t kIdealTasks = 16;
  constexpr int64_t kLeastPartDepth = 128;
  const int64_t depth = layout_.depth;
  const int64_t columns = layout_.columns;
  const int64_t width = std::max<int64_t>(HostMachine().l1_bytes / 8 / call.rows, 512);
  const int64_t column_blocks = CeilDiv(columns, width);
  const auto parts = static_cast<int64_t>(std::bit_floor<uint64_t>(
      std::max<int64_t>(std::min(kIdealTasks / column_blocks, depth / kLeastPartDepth), 1)));
  const int64_t count = call.rows * columns;
  const Scratch<float> later_parts((parts - 1) * count);

  RunTasks(parts * column_blocks, CyclesOf(call), [&](int64_t task) {
    const int64_t part = task / column_blocks;
    const Range own = PartOf(depth, parts, part, kLinesAtOnce);
    const Range block = PartOf(columns, column_blocks, task % column_blocks, /*unit=*/128);
    const Rows<float> out = {
        (part == 0 ? call.out : &later_parts[(part - 1) * count]) + block.begin, call.rows,
        columns};
    for (int64_t r = 0; r < call.rows; ++r) std::fill_n(out.data + r * columns, block.size(), 0.0F);
    for (int64_t k = own.begin, end = 0; k < own.end; k = end) {
      end = GroupEnd(k, std::min(k + kLinesAtOnce, own.end));
      code_.add_lines({call.x + k, call.rows, depth}, LinesOf(call, {k, end}, block),
                      ScalesAt(call, k, block.begin), out);
    }
  });
  for (int64_t part = 1; part < parts; ++part) {
    const float* const sums = &later_parts[(part - 1) * count];
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) call.out[i] += sums[i];
  }
}

void WeightsProduct::StreamAlongDepth(const Call& call) const {
  const int64_t depth = layout_.depth;
  const int64_t groups = layout_.group > 0 ? depth / layout_.group : 0;
  ForEachRange(CeilDiv(layout_.columns, 4),
               4 * CyclesOf(call) / static_cast<double>(layout_.columns), [&](Range fours) {
                 const Range columns = {4 * fours.begin, std::min(4 * fours.end, layout_.columns)};
                 code_.dot_lines({call.x, call.rows, depth}, LinesOf(call, {0, depth}, columns),
                                 {groups > 0 ? call.scales + columns.begin * groups : nullptr,
                                  groups, layout_.group},
                                 {call.out + columns.begin, call.rows, layout_.columns});
               });
}

void WeightsProduct::PackAndMultiply(const Call& call) const {
  const int64_t panel = BestGemmCode<float>().panel_columns;
  const int64_t threads = UsefulThreads(CyclesOf(call));
  const int64_t max_columns = HostMachine().l2_bytes / 2 / (kMaxBlockDepth * 4);
  const int64_t column_blocks = std::min(RoundUp(CeilDiv(layout_.columns, max_columns), threads),
                                         CeilDiv(layout_.columns, panel));
  const int64_t row_blocks =
      std::min(std::max(CeilDiv(call.rows, kMaxBlockRows), threads / column_blocks),
               CeilDiv(call.rows, kRegisterTileRows));
  RunTasks(row_blocks * column_blocks, CyclesOf(call), [&](int64_t task) {
    PackAndMultiply(call, PartOf(call.rows, row_blocks, task / column_blocks, kRegisterTileRows),
                    PartOf(layout_.columns, column_blocks, task % column_blocks, panel));
  });
}

// Widens each block of weights into the panels that the register tiles of gemm_block.h read.
void WeightsProduct::PackAndMultiply(const Call& call, Range rows, Range columns) const {
  const GemmCode<float> gemm = BestGemmCode<float>();
  const int64_t width = gemm.panel_columns;
  const int64_t padded_rows = RoundUp(rows.size(), kRegisterTileRows);
  const int64_t padded_columns = RoundUp(columns.size(), width);
  // One line more keeps the panels out of each other's sets of the cache.
  const int64_t panel_step = (kMaxBlockDepth + 1) * width;
  const Scratch<float> panels(padded_columns / width * panel_step);
  std::fill_n(&panels[(padded_columns / width - 1) * panel_step], panel_step, 0.0F);

  const Scratch<int64_t> x_rows(padded_rows), out_rows(padded_rows), steps(kMaxBlockDepth);
  const Scratch<int64_t> panel_columns(padded_columns), out_columns(padded_columns);
  FillPaddedOffsets({{.size = call.rows, .lhs = layout_.depth}}, &Axis::lhs, rows, padded_rows,
                    x_rows.data());
  FillPaddedOffsets({{.size = call.rows, .out = layout_.columns}}, &Axis::out, rows, padded_rows,
                    out_rows.data());
  FillPaddedOffsets({{.size = layout_.columns, .out = 1}}, &Axis::out, columns, padded_columns,
                    out_columns.data());
  FillOffsets({{.size = padded_columns / width, .rhs = panel_step}, {.size = width, .rhs = 1}},
              &Axis::rhs, {0, padded_columns}, panel_columns.data());
  std::iota(steps.data(), steps.data() + kMaxBlockDepth, 0);

  const int64_t depth_blocks = CeilDiv(layout_.depth, kMaxBlockDepth);
  for (int64_t i = 0; i < depth_blocks; ++i) {
    const Range depth = PartOf(layout_.depth, depth_blocks, i);
    for (int64_t k = depth.begin, end = 0; k < depth.end; k = end) {
      end = GroupEnd(k, depth.end);
      code_.widen(LinesOf(call, {k, end}, columns), ScalesAt(call, k, columns.begin),
                  {&panels[(k - depth.begin) * width], width, panel_step});
    }
    // Every panel is read where it lies, so nothing is packed again.
    gemm.multiply({.rows = rows.size(),
                   .columns = columns.size(),
                   .depth = depth.size(),
                   .lhs = {call.x + depth.begin, x_rows.data(), steps.data()},
                   .rhs = {panels.data(), steps.data(), panel_columns.data()},
                   .out = {call.out, out_rows.data(), out_columns.data()},
                   .accumulate = i > 0,
                   .rhs_step = width,
                   .packed_rhs = panels.data()});
  }
}

// Each column is a stretch of memory, so some at a time become an operand of a plain product.
void WeightsProduct::WidenColumnsAndMultiply(const Call& call) const {
  constexpr int64_t kColumnsAtOnce = 96;
  const int64_t depth = layout_.depth;
  const int64_t blocks = CeilDiv(layout_.columns, kColumnsAtOnce);
  const auto whole = PlanDense(layout_, call.rows, kColumnsAtOnce);
  const auto last = PlanDense(layout_, call.rows, layout_.columns - (blocks - 1) * kColumnsAtOnce);
  const auto multiply = [&](int64_t i) {
    const Range columns = {i * kColumnsAtOnce, std::min((i + 1) * kColumnsAtOnce, layout_.columns)};
    const Scratch<float> wide(depth * columns.size());
    code_.widen(LinesOf(call, {0, depth}, columns), nullptr, {wide.data(), depth, 0});
    const int64_t group = layout_.group;
    for (int64_t first = 0; group > 0 && first < depth * columns.size(); first += group) {
      const float scale = call.scales[(columns.begin * depth + first) / group];
#pragma omp simd
      for (int64_t k = first; k < first + group; ++k) wide[k] *= scale;
    }
    (i + 1 < blocks ? whole : last)
        ->Run(BytesOf(call.x), BytesOf(wide.data()),
              reinterpret_cast<std::byte*>(call.out + columns.begin));
  };
  // With too few blocks to keep the threads even, they share each one's product instead.
  RunTasks(blocks, blocks >= 3 * ThreadPool::Shared().thread_count() ? CyclesOf(call) : 0,
           multiply);
}

}  // namespace tilerun::library
