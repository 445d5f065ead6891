// The builtins that multiply by a matrix from a stack. A backend_config is a list of words with
// commas between them. "transposed" means that each matrix is stored as [columns, depth]. "s4" or
// "u4" means that the stack is of u8, each of which holds two of that type.
//
//   tilerun.weights_product(x, stack, layer[, scales])  x @ (stack[layer] * scales)
//   tilerun.ragged_dot(x, stack, sizes)                 Each group of x's rows by its own matrix.
//   tilerun.ragged_outer(x, y, sizes)                   For each group of rows, x.T @ y.
//
// Exported programs store the last two, so they keep their operands for ever.

#include <algorithm>
#include <optional>
#include <set>
#include <string>

#include "absl/strings/str_split.h"
#include "base/scratch.h"
#include "targets/cpu/products/product_kernel.h"
#include "targets/cpu/products/weights.h"

namespace tilerun::library {
namespace {

using enum ElementType;

const float* Floats(const std::byte* data) { return reinterpret_cast<const float*>(data); }
const int32_t* Integers(const std::byte* data) { return reinterpret_cast<const int32_t*>(data); }

absl::Status Malformed(const ir::Op& op) {
  return ir::OpError(absl::StatusCode::kInvalidArgument, op,
                     "its operands or results do not suit its target");
}

bool HasRanks(const ir::Op& op, const Dims& ranks) {
  return op.results.size() == 1 &&
         std::ranges::equal(op.operands, ranks, {},
                            [](const ir::Value* x) { return x->shape.rank(); });
}

// Nothing unless `x`, the stack and the result agree.
std::optional<WeightsLayout> LayoutOf(const ir::Op& op) {
  const Shape& x = op.operand_shape(0);
  const std::set<std::string> words = absl::StrSplit(op.String(ir::Attr::kBackendConfig), ',');
  const bool is_transposed = words.contains("transposed");
  Shape stack = op.operand_shape(1);
  const bool is_packed = stack.type == kU8 && (words.contains("s4") || words.contains("u4"));
  if (is_packed) {
    stack.type = words.contains("s4") ? kS4 : kU4;
    stack.dims[2] *= 2;
  }
  const WeightsLayout layout = {.type = stack.type,
                                .depth = stack.dims[is_transposed ? 2 : 1],
                                .columns = stack.dims[is_transposed ? 1 : 2],
                                .is_transposed = is_transposed,
                                .is_packed = is_packed};
  const bool is_read =
      stack.type == kF32 || stack.type == kF16 || stack.type == kBF16 || ByteWidth(stack.type) == 1;
  const bool suits = (x.type == kF32 && is_read) || (x.type == kF64 && stack.type == kF64);
  if (suits && x.dims[1] == layout.depth &&
      op.shape() == Shape{x.type, {x.dims[0], layout.columns}})
    return layout;
  return std::nullopt;
}

class WeightsCall final : public ProductKernel {
 public:
  WeightsCall(const ir::Op& op, const WeightsLayout& layout, const Edges& edges)
      : product_(layout), result_(op.shape()), layers_(op.operand_shape(1).dims[0]) {
    ContractionSpec spec = SpecOf(layout, rows());
    spec.lhs.type = edges.types[0];
    spec.grain = edges.grain;
    if (!product_.Streams(rows()) || spec.lhs.type != kF32) in_tiles_ = Contraction::Plan(spec);
  }

  void Multiply(Operands operands, Destination out) const override {
    const int64_t layer = std::clamp<int64_t>(*Integers(operands[2]), 0, layers_ - 1);
    const Source weights = {operands[1] + layer * product_.weight_bytes(),
                            operands.size() > 3 ? Floats(operands[3]) : nullptr};
    if (in_tiles_ != nullptr) return in_tiles_->Run({operands[0]}, weights, out);
    const ScratchBytes sums(out.epilogue != nullptr ? result_.byte_size() : 0);
    product_.Stream(rows(), Floats(operands[0]), weights,
                    reinterpret_cast<float*>(out.epilogue != nullptr ? sums.data() : out.data));
    if (out.epilogue != nullptr) out.epilogue->take(sums.data(), 0, result_.element_count());
  }

 private:
  int64_t rows() const { return result_.dims[0]; }

  WeightsProduct product_;
  Shape result_;
  int64_t layers_;
  std::unique_ptr<Contraction> in_tiles_;  // Null if the weights stream.
};

// Groups end where the rows do, and one of a negative size is empty. Returns the end of the last.
int64_t ForEachGroup(const ir::Op& op, Operands operands,
                     absl::FunctionRef<void(int64_t group, Range rows)> visit) {
  int64_t begin = 0;
  for (int64_t group = 0; group < op.operand_shape(2).dims[0]; ++group) {
    const int64_t end =
        std::clamp(begin + Integers(operands[2])[group], begin, op.operand_shape(0).dims[0]);
    visit(group, {begin, end});
    begin = end;
  }
  return begin;
}

class RaggedDot final : public LibraryKernel {
 public:
  RaggedDot(const ir::Op& op, const WeightsLayout& layout)
      : op_(op), layout_(layout), product_(layout) {}

  absl::Status Run(const RunInfo&, Operands operands, Results results) const override {
    const int64_t depth = layout_.depth;
    const int64_t columns = layout_.columns;
    const int64_t bytes = ByteWidth(op_.shape().type);
    const int64_t end = ForEachGroup(op_, operands, [&](int64_t group, Range rows) {
      const std::byte* const x = operands[0] + rows.begin * depth * bytes;
      const std::byte* const weights = operands[1] + group * product_.weight_bytes();
      std::byte* const out = results[0] + rows.begin * columns * bytes;
      if (product_.Streams(rows.size())) {
        return product_.Stream(rows.size(), Floats(x), {weights}, reinterpret_cast<float*>(out));
      }
      Contraction::Plan(SpecOf(layout_, rows.size()))->Run({x}, {weights}, {out});
    });
    std::fill(results[0] + end * columns * bytes, results[0] + op_.shape().byte_size(),
              std::byte{0});
    return absl::OkStatus();
  }

 private:
  const ir::Op& op_;
  WeightsLayout layout_;
  WeightsProduct product_;
};

class RaggedOuter final : public LibraryKernel {
 public:
  explicit RaggedOuter(const ir::Op& op) : op_(op) {}

  absl::Status Run(const RunInfo&, Operands operands, Results results) const override {
    const int64_t height = op_.shape().dims[1];
    const int64_t width = op_.shape().dims[2];
    const int64_t bytes = ByteWidth(op_.shape().type);
    ForEachGroup(op_, operands, [&](int64_t group, Range rows) {
      const ContractionAxes axes = {.rows = {{.size = height, .lhs = 1, .out = width}},
                                    .columns = {{.size = width, .rhs = 1, .out = 1}},
                                    .depth = {{.size = rows.size(), .lhs = height, .rhs = width}}};
      Contraction::Plan({op_.shape().type, axes})
          ->Run({operands[0] + rows.begin * height * bytes},
                {operands[1] + rows.begin * width * bytes},
                {results[0] + group * height * width * bytes});
    });
    return absl::OkStatus();
  }

 private:
  const ir::Op& op_;
};

}  // namespace

int64_t ResultRunOfWeightsProduct(const ir::Op& op) {
  const std::optional<WeightsLayout> layout = LayoutOf(op);
  return layout && !WeightsProduct(*layout).Streams(op.shape().dims[0]) ? layout->columns : 0;
}

ProductOr MakeWeightsProduct(const ir::Op& op, const Edges& edges) {
  if (!HasRanks(op, {2, 3, 0}) && !HasRanks(op, {2, 3, 0, 2})) return Malformed(op);
  std::optional<WeightsLayout> layout = LayoutOf(op);
  if (!layout || layout->type == kF64 || op.operand_shape(1).element_count() == 0 ||
      op.operand_shape(2).type != kS32) {
    return Malformed(op);
  }
  if (op.operands.size() > 3) {
    const Shape& scales = op.operand_shape(3);
    const int64_t groups = scales.dims[layout->is_transposed ? 1 : 0];
    if (scales.type != kF32 || groups == 0 || layout->depth % groups != 0 ||
        scales.element_count() != groups * layout->columns) {
      return Malformed(op);
    }
    layout->group = layout->depth / groups;
  }
  return std::make_unique<WeightsCall>(op, *layout, edges);
}

KernelOr MakeRaggedDot(const ir::Op& op) {
  const std::optional<WeightsLayout> layout = HasRanks(op, {2, 3, 1}) ? LayoutOf(op) : std::nullopt;
  if (!layout || op.operand_shape(2) != Shape{kS32, {op.operand_shape(1).dims[0]}})
    return Malformed(op);
  return std::make_unique<RaggedDot>(op, *layout);
}

KernelOr MakeRaggedOuter(const ir::Op& op) {
  if (!HasRanks(op, {2, 2, 1})) return Malformed(op);
  const Shape& x = op.operand_shape(0);
  const Shape& y = op.operand_shape(1);
  const Shape& sizes = op.operand_shape(2);
  if ((x.type != kF32 && x.type != kF64) || y.type != x.type || y.dims[0] != x.dims[0] ||
      sizes.type != kS32 || op.shape() != Shape{x.type, {sizes.dims[0], x.dims[1], y.dims[1]}}) {
    return Malformed(op);
  }
  return std::make_unique<RaggedOuter>(op);
}

}  // namespace tilerun::library
