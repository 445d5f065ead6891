// Ops that combine elements with a region. A reduce regroups its elements but never reorders them:
// JAX's argmax relies on that to find the first of several NaNs.

#include <algorithm>
#include <array>
#include <optional>

#include "base/arithmetic.h"
#include "compiler/eval/compute_type.h"
#include "compiler/eval/convert.h"
#include "compiler/eval/fold.h"
#include "compiler/eval/ops.h"
#include "compiler/eval/window.h"
#include "compiler/ir/dims.h"

namespace tilerun::eval {
namespace {

using ir::Attr;

// A reduction is a tree with this many branches, which keeps long sums accurate and gives the
// combiner many lanes even if there is one result.
constexpr int64_t kGroupSize = 16;

// Sets every element of each result to its initial value.
void Initialize(const ir::Op& op, Inputs inits, Outputs results) {
  for (size_t i = 0; i < results.size(); ++i) {
    const Shape& shape = op.result(i)->shape;
    Fill(ByteWidth(shape.type), inits[i], shape.element_count(), results[i]);
  }
}

// What is left of a reduction's inputs after some levels of the tree.
struct Partials {
  SmallVector<const std::byte*> arrays;
  SmallVector<Buffer> owners;
};

// Combines each group of neighbours along the middle dimension, which shrinks to match.
Partials FoldGroups(const ir::Op& op, BoxReducer& reducer, Inputs inputs, Around& shape) {
  const auto [outer, length, inner] = shape;
  const int64_t groups = shape.length = CeilDiv(length, kGroupSize);
  Partials partials;
  SmallVector<std::byte*> outputs;
  for (const auto& result : op.results) {
    partials.owners.emplace_back(outer * groups * inner * ByteWidth(result->shape.type));
    outputs.push_back(partials.owners.back().data());
    partials.arrays.push_back(outputs.back());
  }
  const auto fold = [&](int64_t first_group, int64_t group_count, int64_t group_size) {
    const int64_t start = first_group * kGroupSize * inner;
    const SmallDims strides = {length * inner, kGroupSize * inner, 1};
    reducer.Fold({outer, group_count, inner}, {inputs, {start, strides}},
                 {inputs, {start + inner, strides}}, group_size - 1, inner,
                 {outputs, {first_group * inner, {groups * inner, inner, 1}}});
  };
  const int64_t whole_groups = length / kGroupSize;
  fold(0, whole_groups, kGroupSize);
  fold(whole_groups, groups - whole_groups, length % kGroupSize);
  return partials;
}

// `output` is the shape with one element for each place of the window.
SmallVector<WindowDim> WindowDims(const ir::Op& op, const Shape& output) {
  const bool dilates = op.opcode == ir::Opcode::kReduceWindow;
  SmallVector<WindowDim> dims;
  for (int64_t d = 0; d < output.rank(); ++d) {
    dims.push_back({.input_size = op.operand_shape(0).dims[d],
                    .output_size = output.dims[d],
                    .window_size = op.Ints(Attr::kWindowDimensions)[d],
                    .stride = op.Ints(Attr::kWindowStrides)[d],
                    .low_padding = op.Ints(Attr::kPadding)[2 * d],
                    .base_dilation = dilates ? op.Ints(Attr::kBaseDilations)[d] : 1,
                    .window_dilation = dilates ? op.Ints(Attr::kWindowDilations)[d] : 1});
  }
  return dims;
}

// Brent and Kung's scan, in place: twice the work of a plain loop, but in few, wide steps, and
// each sum is a shallow tree.
void ScanAlong(const ir::Op& op, int64_t dimension, bool reverse, Inputs operands,
               Outputs results) {
  const Around shape = SplitAround(op.shape().dims, dimension);
  const auto every = [&](int64_t step, int64_t first) {
    return Layout{(reverse ? shape.length - 1 - first : first) * shape.inner,
                  {shape.length * shape.inner, (reverse ? -step : step) * shape.inner, 1}};
  };
  BoxReducer reducer(op.regions[0], op.shape().element_count());
  // Folds into elements first, first + 2 * gap, ... the one that lies `gap` before each.
  const auto carry = [&](int64_t gap, int64_t first) {
    if (first >= shape.length) return;
    const Layout later = every(2 * gap, first);
    reducer.Fold({shape.outer, CeilDiv(shape.length - first, 2 * gap), shape.inner},
                 {results, every(2 * gap, first - gap)}, {results, later}, 1, 0, {results, later});
  };

  for (size_t i = 0; i < results.size(); ++i) {
    CopyBytes(operands[i], results[i], op.operand_shape(i).byte_size());
  }
  const int64_t init_step = op.operands.back()->shape.rank() > 0 ? 1 : 0;
  reducer.Fold({shape.outer, 1, shape.inner},
               {operands.last(results.size()), {0, {init_step * shape.inner, 0, init_step}}},
               {results, every(1, 0)}, 1, 0, {results, every(1, 0)});
  int64_t gap = 1;
  for (; 2 * gap <= shape.length; gap *= 2) carry(gap, 2 * gap - 1);
  for (; gap >= 1; gap /= 2) carry(gap, 3 * gap - 1);
}

// If each window reaches along one dimension from its own element to one end, as in a cumulative
// sum, returns that dimension.
std::optional<int64_t> CumulativeDimension(std::span<const WindowDim> dims) {
  std::optional<int64_t> found;
  for (int64_t d = 0; d < std::ssize(dims); ++d) {
    const WindowDim& dim = dims[d];
    const bool is_plain = dim.stride == 1 && dim.base_dilation == 1 && dim.window_dilation == 1;
    const bool pads_one_side = dim.low_padding == 0 || dim.low_padding == dim.window_size - 1;
    if (!is_plain || !pads_one_side || dim.output_size != dim.input_size) return std::nullopt;
    if (dim.window_size == 1) continue;
    if (found || dim.window_size < dim.input_size) return std::nullopt;
    found = d;
  }
  return found;
}

bool SumsFloats(const ir::Op& op) {
  const ir::Block& combiner = op.regions[0];
  const ir::Op* add = ir::ProducerIf(combiner.results[0], ir::Opcode::kAdd);
  return add != nullptr && IsFloat(RealType(op.shape().type)) &&
         std::ranges::is_permutation(add->operands, ir::ArgumentsOf(combiner));
}

// Adds the taps of large windows to `result` as a tree: each level takes in the one below it when
// that holds a whole group.
void SumWindows(const ir::Op& op, std::span<const WindowDim> dims, Inputs operands,
                std::byte* result) {
  const Shape& output = op.shape();
  const float negative_zero = -0.0F;
  alignas(16) std::array<std::byte, 16> zero;
  Convert(ElementType::kF32, reinterpret_cast<const std::byte*>(&negative_zero), output.type,
          zero.data(), 1);
  const auto clear = [&](std::byte* level) {
    Fill(ByteWidth(output.type), zero.data(), output.element_count(), level);
  };
  SmallVector<Buffer> owners;
  SmallVector<std::byte*> levels;
  for (int64_t taps = Product(op.Ints(Attr::kWindowDimensions)); taps > kGroupSize;
       taps = CeilDiv(taps, kGroupSize)) {
    clear(levels.emplace_back(owners.emplace_back(output.byte_size()).data()));
  }
  levels.push_back(result);

  BoxReducer reducer(op.regions[0], output.element_count());
  const auto add_to = [&](size_t level, const SmallDims& sizes, const Layout& where, Source terms) {
    const Outputs sums = Outputs(levels).subspan(level, 1);
    reducer.Fold(sizes, {sums, where}, std::move(terms), 1, 0, {sums, where});
  };
  const auto carry = [&](size_t level) {
    const Layout all = {0, {1}};
    add_to(level + 1, {output.element_count()}, all, {Outputs(levels).subspan(level, 1), all});
    clear(levels[level]);
  };
  int64_t done = 0;
  ForEachTap(dims, DenseLayout(op.operand_shape(0).dims), DenseLayout(output.dims),
             [&](const Tap& tap) {
               add_to(0, tap.sizes, tap.output, {operands, tap.input});
               size_t level = 0;
               for (int64_t count = ++done; count % kGroupSize == 0 && level + 1 < levels.size();
                    count /= kGroupSize) {
                 carry(level++);
               }
             });
  for (size_t level = 0; level + 1 < levels.size(); ++level) carry(level);
}

constexpr int64_t kNothing = -1;

// For each window of a select_and_scatter, the offset of the element that it selects. A window that
// holds only padding selects kNothing.
std::vector<int64_t> SelectInWindows(const ir::Op& op, const std::byte* input) {
  const Shape& source = op.operand_shape(1);
  const int width = ByteWidth(op.operand_shape(0).type);
  std::vector<int64_t> selected(source.element_count(), kNothing);
  ScalarRegion keeps_first(op.regions[0], kChunkElements);
  const auto visit = [&](const Tap& tap) {
    const std::vector<int64_t> windows = Offsets(tap.sizes, tap.output);
    const std::vector<int64_t> rivals = Offsets(tap.sizes, tap.input);
    for (int64_t first = 0; first < std::ssize(windows); first += kChunkElements) {
      const int64_t lanes = std::min(kChunkElements, std::ssize(windows) - first);
      std::array<int64_t, kChunkElements> holders;
      for (int64_t i = 0; i < lanes; ++i) {
        const int64_t holder = selected[windows[first + i]];
        holders[i] = holder == kNothing ? rivals[first + i] : holder;
      }
      Chunk held;
      Chunk rival;
      std::array<std::byte, kChunkElements> keeps;
      Take(width, input, DimSpan(holders).first(lanes), held.bytes);
      Take(width, input, DimSpan(rivals).subspan(first, lanes), rival.bytes);
      keeps_first.Apply(lanes, std::array{+held.bytes, +rival.bytes}, std::array{keeps.data()});
      for (int64_t i = 0; i < lanes; ++i) {
        selected[windows[first + i]] = keeps[i] != std::byte{0} ? holders[i] : rivals[first + i];
      }
    }
  };
  ForEachTap(WindowDims(op, source), DenseLayout(op.operand_shape(0).dims),
             DenseLayout(source.dims), visit);
  return selected;
}

}  // namespace

void Reduce(const ir::Op& op, Inputs operands, Outputs results) {
  const Shape& input = op.operand_shape(0);
  const Inputs inits = operands.last(results.size());
  if (input.element_count() == 0) return Initialize(op, inits, results);

  BoxReducer reducer(op.regions[0], input.element_count());
  Partials partials;
  partials.arrays.assign(operands.begin(), operands.begin() + std::ssize(results));
  SmallDims sizes(input.dims.begin(), input.dims.end());
  const auto is_reduced = [&](int64_t d) { return ir::Contains(op.Ints(Attr::kDimensions), d); };

  // Takes each run of neighbouring reduced dimensions, innermost first. The last level of the last
  // run starts from the initial values.
  Around shape = {1, 1, input.element_count()};
  for (int64_t end = input.rank(); end > 0; --end) {
    if (!is_reduced(end - 1)) continue;
    int64_t begin = end - 1;
    while (begin > 0 && is_reduced(begin - 1)) --begin;
    while (shape.length > 1) partials = FoldGroups(op, reducer, partials.arrays, shape);
    shape = SplitAround(sizes, begin, end - begin);
    std::fill(sizes.begin() + begin, sizes.begin() + end, 1);
    end = begin + 1;
  }
  while (shape.length > kGroupSize) partials = FoldGroups(op, reducer, partials.arrays, shape);
  const auto [outer, length, inner] = shape;
  reducer.Fold({outer, inner}, {inits, {0, {0, 0}}}, {partials.arrays, {0, {length * inner, 1}}},
               length, inner, {results, {0, {inner, 1}}});
}

// As on XLA:CPU, padding and holes are skipped, so the initial value counts once.
void ReduceWindow(const ir::Op& op, Inputs operands, Outputs results) {
  const Shape& output = op.shape();
  const SmallVector<WindowDim> dims = WindowDims(op, output);
  if (const std::optional<int64_t> d = CumulativeDimension(dims)) {
    return ScanAlong(op, *d, /*reverse=*/dims[*d].low_padding == 0, operands, results);
  }
  Initialize(op, operands.last(results.size()), results);
  if (SumsFloats(op)) return SumWindows(op, dims, operands, results[0]);
  BoxReducer reducer(op.regions[0], output.element_count());
  ForEachTap(dims, DenseLayout(op.operand_shape(0).dims), DenseLayout(output.dims),
             [&](const Tap& tap) {
               reducer.Fold(tap.sizes, {results, tap.output}, {operands, tap.input}, 1, 0,
                            {results, tap.output});
             });
}

void Scan(const ir::Op& op, Inputs operands, Outputs results) {
  ScanAlong(op, op.Int(Attr::kDimension), op.Int(Attr::kReverse) != 0, operands, results);
}

void SelectAndScatter(const ir::Op& op, Inputs operands, Outputs results) {
  Initialize(op, operands.last(1), results);
  const int width = ByteWidth(op.shape().type);
  ScalarRegion combiner(op.regions[1], 1);
  const std::byte* source = operands[1];
  for (const int64_t offset : SelectInWindows(op, operands[0])) {
    if (offset != kNothing) {
      std::byte* target = results[0] + offset * width;
      combiner.Apply(1, std::array<const std::byte*, 2>{target, source}, {&target, 1});
    }
    source += width;
  }
}

}  // namespace tilerun::eval
