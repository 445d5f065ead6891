#include "targets/cpu/products/weights.h"

#include <algorithm>
#include <bit>

#include "base/float_mode.h"
#include "base/scratch.h"
#include "targets/cpu/machine.h"

namespace tilerun::library {
namespace {

// Up to here, widening again for each few rows costs less than packing does.
constexpr int64_t kMostStreamedRowsIfTransposed = 16;
// The lines that are read side by side.
constexpr int64_t kLinesAtOnce = 16;
// With more rows, arithmetic sets the pace and not memory. Long stretches then save more than
// keeping the sums in the first-level cache would.
constexpr int64_t kMostRowsAtMemoryRate = 4;
// The CPU needs a few lines of the cache to notice a stream.
constexpr int64_t kLeastStreamBytes = 4096;

void RunTasks(int64_t count, double cycles, absl::FunctionRef<void(int64_t)> task) {
  if (UsefulThreads(cycles) > 1) return ParallelFor(count, task);
  for (int64_t i = 0; i < count; ++i) task(i);
}

}  // namespace

ContractionSpec SpecOf(const WeightsLayout& layout, int64_t rows) {
  const auto [type, depth, columns, is_transposed, group, is_packed] = layout;
  return {.type = type == ElementType::kF64 ? type : ElementType::kF32,
          .axes = {.rows = {{.size = rows, .lhs = depth, .out = columns}},
                   .columns = {{.size = columns, .rhs = is_transposed ? depth : 1, .out = 1}},
                   .depth = {{.size = depth, .lhs = 1, .rhs = is_transposed ? 1 : columns}}},
          .rhs = layout.storage()};
}

struct WeightsProduct::Call {
  int64_t rows;
  const float* x;
  const std::byte* weights;
  const float* scales;
  float* out;
};

WeightsProduct::WeightsProduct(const WeightsLayout& layout)
    : layout_(layout), code_(BestWeightsCode(layout.type, layout.is_packed)) {}

bool WeightsProduct::Streams(int64_t rows) const {
  if (layout_.type == ElementType::kF64 || rows * layout_.depth * layout_.columns == 0)
    return false;
  const bool is_plain = layout_.storage().IsPlain(ElementType::kF32);
  if (layout_.is_transposed) return rows <= (is_plain ? 2 : kMostStreamedRowsIfTransposed);
  return rows <= code_.most_added_rows;
}

void WeightsProduct::Stream(int64_t rows, const float* x, Source weights, float* out) const {
  const ScopedFlushSubnormals flush;
  const Call call = {rows, x, weights.data, weights.scales, out};
  layout_.is_transposed ? StreamAlongDepth(call) : StreamAlongColumns(call);
}

WeightLines WeightsProduct::LinesOf(const Call& call, Range depth, Range columns) const {
  const auto [across, along] =
      layout_.is_transposed ? std::pair(columns, depth) : std::pair(depth, columns);
  const int64_t step = layout_.is_transposed ? layout_.depth : layout_.columns;
  return {call.weights + layout_.storage().BytesOf(across.begin * step + along.begin),
          across.size(), along.size(), step, code_.table};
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
  constexpr int64_t kLeastLineBytes = 768;  // Of a task. Shorter pieces stream badly.
  constexpr int64_t kColumnUnit = 128;      // Whole register tiles, so no cut changes a sum.
  const int64_t depth = layout_.depth;
  const int64_t columns = layout_.columns;
  const bool has_many_rows = call.rows > kMostRowsAtMemoryRate;
  const int64_t width = has_many_rows ? 2048 : HostMachine().l1_bytes / 8 / call.rows;
  const int64_t fitting_blocks = CeilDiv(columns, width);
  const auto parts = static_cast<int64_t>(std::bit_floor<uint64_t>(
      std::max<int64_t>(std::min(kIdealTasks / fitting_blocks, depth / kLeastPartDepth), 1)));
  const int64_t column_blocks =
      std::max(fitting_blocks, std::min(UsefulThreads(CyclesOf(call)) / parts,
                                        layout_.storage().BytesOf(columns) / kLeastLineBytes));
  const int64_t count = call.rows * columns;
  // With little to compute, memory sets the pace, and it is quicker for fewer streams. Packed lines
  // are short, and share their scales.
  const int64_t lines =
      layout_.is_packed || has_many_rows
          ? 2 * kLinesAtOnce
          : kLinesAtOnce / (call.rows == 1 && ByteWidth(layout_.type) > 1 ? 2 : 1);
  const Scratch<float> later_parts((parts - 1) * count);

  RunTasks(parts * column_blocks, CyclesOf(call), [&](int64_t task) {
    const int64_t part = task / column_blocks;
    const Range own = PartOf(depth, parts, part, lines);
    const Range block = PartOf(columns, column_blocks, task % column_blocks, kColumnUnit);
    const Rows<float> out = {
        (part == 0 ? call.out : &later_parts[(part - 1) * count]) + block.begin, call.rows,
        columns};
    for (int64_t r = 0; r < call.rows; ++r) std::fill_n(out.data + r * columns, block.size(), 0.0F);
    // In place, rows that are a power of two apart halve the speed on AMD's CPUs.
    const Scratch<float> x(call.rows * lines);
    for (int64_t k = own.begin, end = 0; k < own.end; k = end) {
      end = k + (GroupEnd(k, own.end) - k) / kStreams * kStreams;
      if (call.rows <= 2 &&
          layout_.storage().BytesOf((end - k) * columns) >= kStreams * kLeastStreamBytes &&
          !layout_.is_packed) {
        code_.add_streams({call.x + k, call.rows, depth}, LinesOf(call, {k, end}, block),
                          ScalesAt(call, k, block.begin), out);
        continue;
      }
      end = GroupEnd(k, std::min(k + lines, own.end));
      for (int64_t r = 0; r < call.rows; ++r) {
        std::copy_n(call.x + r * depth + k, end - k, &x[r * lines]);
      }
      code_.add_lines({x.data(), call.rows, lines}, LinesOf(call, {k, end}, block),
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

}  // namespace tilerun::library
