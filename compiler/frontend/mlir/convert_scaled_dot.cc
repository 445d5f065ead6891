// A dot_general whose operands may be scaled by blocks, or sparse. It becomes a plain product of
// the arrays that they stand for.

#include <algorithm>
#include <string>
#include <utility>

#include "base/arithmetic.h"
#include "compiler/frontend/mlir/converters.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {
namespace {

using ir::Opcode;
using ir::Value;
using ir::Values;

int64_t IntegerIn(const Attribute& config, const char* name) {
  const std::optional<Attribute> found = config.Find(name);
  if (!found) Invalid("the attribute " + std::string(name) + " is missing");
  return found->AsInt();
}

// One number for each dimension, in which 0 asks for the default.
Dims ListIn(const Attribute& config, const char* name, int64_t rank) {
  Dims list;
  if (const std::optional<Attribute> found = config.Find(name)) {
    for (const Attribute& item : found->AsArray()) list.push_back(item.AsInt());
  }
  if (list.empty()) list.resize(rank);
  Require(
      std::ssize(list) == rank && std::ranges::count_if(list, [](int64_t n) { return n < 0; }) == 0,
      "block scaling needs a size that is not negative for each dimension");
  return list;
}

// `dims` with `parts` in the place of dimension `d`.
Dims WithParts(Dims dims, int64_t d, const Dims& parts) {
  dims.insert(dims.erase(dims.begin() + d), parts.begin(), parts.end());
  return dims;
}

// Sees dimension `d` as runs of `run` elements, and repeats each of them in a new dimension d + 1.
// The runs are dimension d + 2.
Value* RepeatRuns(ir::Builder& builder, Value* x, int64_t d, int64_t run, int64_t times) {
  const Dims& dims = x->shape.dims;
  const Shape repeated = x->shape.WithDims(WithParts(dims, d, {dims[d] / run, times, run}));
  if (const absl::Status status = repeated.Validate(); !status.ok()) {
    Invalid(std::string(status.message()));
  }
  return builder.Broadcast(builder.Reshape(x, WithParts(dims, d, {dims[d] / run, run})),
                           repeated.dims, ir::OtherDims(repeated.rank(), Dims{d + 1}));
}

// Makes the dimensions d, d + 1 and d + 2 one again.
Value* JoinRuns(ir::Builder& builder, Value* x, int64_t d) {
  Dims dims = x->shape.dims;
  dims[d] *= dims[d + 1] * dims[d + 2];
  dims.erase(dims.begin() + d + 1, dims.begin() + d + 3);
  return builder.Reshape(x, std::move(dims));
}

Value* Repeat(ir::Builder& builder, Value* x, int64_t d, int64_t run, int64_t times) {
  return times == 1 ? x : JoinRuns(builder, RepeatRuns(builder, x, d, run, times), d);
}

// From one number for each block to one for each element of an array of `dims`. A strided block is
// made of chunks of `step` elements that start `stride` apart, with those of other blocks between.
Value* SpreadOverBlocks(ir::Builder& builder, Value* x, const Dims& dims, const Attribute& config) {
  const int64_t rank = std::ssize(dims);
  Require(x->shape.rank() == rank, "scales and zero points must have their operand's rank");
  const Dims sizes = ListIn(config, "block_sizes", rank);
  const Dims steps = ListIn(config, "steps", rank);
  const Dims strides = ListIn(config, "strides", rank);
  for (int64_t d = 0; d < rank; ++d) {
    const int64_t given = x->shape.dims[d];
    Require(given > 0 && (sizes[d] > 0 || dims[d] % given == 0),
            "the number of blocks must divide an operand's size");
    const int64_t size = sizes[d] > 0 ? std::min(sizes[d], dims[d]) : dims[d] / given;
    const int64_t count = CeilDiv(dims[d], size);
    Require(count <= given, "the blocks do not cover their operand");
    x = builder.SliceInDim(x, d, 0, count);
    if (strides[d] == 0) {
      x = builder.SliceInDim(Repeat(builder, x, d, 1, size), d, 0, dims[d]);
      continue;
    }
    Require(steps[d] > 0 && size % steps[d] == 0 && strides[d] % steps[d] == 0 &&
                dims[d] % size == 0 && count % (strides[d] / steps[d]) == 0,
            "the steps and strides of blocks do not fit their operand");
    x = Repeat(builder, x, d, strides[d] / steps[d], size / steps[d]);
    x = Repeat(builder, x, d, 1, steps[d]);
  }
  return x;
}

Value* Dequantize(SourceOp& op, Value* x, const Attribute& config) {
  if (x->shape.element_count() == 0) return x;
  ir::Builder& builder = op.builder();
  const auto spread = [&](int64_t operand) {
    return SpreadOverBlocks(builder, builder.Convert(op.operand(operand), x->shape.type),
                            x->shape.dims, config);
  };
  if (const std::optional<Attribute> zero_points = config.Find("zero_idx")) {
    x = builder.Binary(Opcode::kSubtract, x, spread(zero_points->AsInt()));
  }
  return builder.Binary(Opcode::kMultiply, x, spread(IntegerIn(config, "scale_idx")));
}

// Each stored element stands for a group whose members lie `stride` apart, and names its own slot.
Value* Densify(SourceOp& op, Value* x, const Attribute& config) {
  if (IntegerIn(config, "num_non_zero") != 1) {
    Unsupported("sparsity is supported only with one element of each group kept");
  }
  const int64_t d = IntegerIn(config, "dimension");
  const int64_t stride = IntegerIn(config, "stride");
  const int64_t group_size = IntegerIn(config, "block_size");
  Value* indices = op.operand(IntegerIn(config, "idx"));
  Require(d >= 0 && d < x->shape.rank() && stride > 0 && x->shape.dims[d] % stride == 0 &&
              group_size > 0 && indices->shape.dims == x->shape.dims,
          "the sparsity does not fit its operand");
  ir::Builder& builder = op.builder();
  Value* values = RepeatRuns(builder, x, d, stride, group_size);
  Value* slots =
      RepeatRuns(builder, builder.Convert(indices, ElementType::kS32), d, stride, group_size);
  Value* is_kept = builder.Compare(ir::Direction::kEq, slots, builder.Iota(slots->shape, d + 1));
  return JoinRuns(builder, builder.Select(is_kept, values, builder.Splat(values->shape, 0)), d);
}

// The type in which operands are scaled. It loses nothing that the result could show.
ElementType WorkingType(const SourceOp& op) {
  const ElementType result = op.result_shape().type;
  const auto any_operand = [&](auto holds) {
    return std::ranges::any_of(op.operands(), holds, [](const Value* x) { return x->shape.type; });
  };
  if (IsComplex(result) || (IsInteger(result) && !any_operand(IsFloat))) return result;
  const auto is_f64 = [](ElementType type) { return type == ElementType::kF64; };
  return is_f64(result) || any_operand(is_f64) ? ElementType::kF64 : ElementType::kF32;
}

}  // namespace

Values ConvertScaledDot(SourceOp& op) {
  if (op.operands().size() <= 2) return ConvertDirectly(op);
  const ElementType type = WorkingType(op);
  Values operands;
  for (const std::string_view side : {"lhs", "rhs"}) {
    const auto config_of = [&](std::string_view name) {
      const Attribute both = op.Get(name);
      return both.kind() == Attribute::Kind::kDictionary ? both.Find(side) : std::nullopt;
    };
    Value* x = op.builder().Convert(op.operand(operands.size()), type);
    if (const auto scaling = config_of("block_scaling_config")) x = Dequantize(op, x, *scaling);
    if (const auto sparsity = config_of("sparsity_config")) x = Densify(op, x, *sparsity);
    operands.push_back(x);
  }
  return CreateLike(op, Opcode::kDotGeneral, std::move(operands), op.CommonAttributes());
}

}  // namespace tilerun::frontend
